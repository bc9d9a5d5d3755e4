from pathlib import Path

from ranvier.data.scan import scan_table
from ranvier.storage.source import ReadOptions


def read_table(path, options=None, **others):
    return scan_table([Path(path)], options or ReadOptions(), **others).table
