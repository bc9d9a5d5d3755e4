"""Tables from files of every kind, whole or block by block."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ranvier.storage.files import name_of
from ranvier.storage.folders import PARQUET, open_files
from ranvier.storage.source import ReadOptions, Source

_WORKBOOKS, _NUMPY = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".npz", ".npy")
_NOT_READ = (".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst", ".feather", ".arrow", ".pkl", ".h5")
SUFFIXES = (".csv", ".tsv", ".gz", *PARQUET, *_WORKBOOKS, *_NUMPY, *_NOT_READ)
"""Each of these promises a format of data, so no other output is written under it."""


def open_tables(paths: Sequence[Path], options: ReadOptions) -> AbstractContextManager[Source]:
    """Files and folders, end to end."""
    if len(paths) == 1 and not paths[0].is_dir():
        return open_table(paths[0], options)
    return open_files(paths, open_table, options)


def open_table(path: Path, options: ReadOptions) -> AbstractContextManager[Source]:
    """The name's ending shows the format. Any other file is delimited text, as is "-"."""
    if path.is_dir():
        return open_tables([path], options)
    suffix = path.suffix.lower()
    # Each reader's library is slow to import, or is an extra.
    if suffix in _WORKBOOKS:
        from ranvier.storage.workbook import open_workbook

        return open_workbook(path, options)
    if options.sheet is not None:
        raise ValueError(f"{name_of(path)} is not a workbook, and has no sheets")
    if suffix in PARQUET:
        from ranvier.storage.parquet import open_parquet

        return open_parquet(path)
    if suffix in _NUMPY:
        from ranvier.storage.arrays import open_arrays

        return open_arrays(path)
    if suffix in _NOT_READ:
        raise ValueError(f"{path} is not of a kind that is read: save it as CSV or Parquet")
    from ranvier.storage.delimited import open_delimited

    return open_delimited(path, options)
