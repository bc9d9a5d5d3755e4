"""Replacing a file all at once."""

import subprocess
import sys

from ranvier.storage.files import replacing, write_atomically

KILLED = """
import os, sys
from ranvier.storage.files import replacing
with replacing(sys.argv[1]):
    os._exit(1)
"""


def test_the_next_save_removes_the_draft_of_a_killed_one(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, path := tmp_path / "model"], check=False)
    assert [draft.suffix for draft in tmp_path.iterdir()] == [".tmp"]
    write_atomically(path, b"whole")
    assert list(tmp_path.iterdir()) == [path]


def test_a_save_spares_the_draft_of_one_that_is_under_way(tmp_path):
    with replacing(path := tmp_path / "model") as slow:
        slow.write(b"slow")
        write_atomically(path, b"quick")
        assert path.read_bytes() == b"quick"
    assert path.read_bytes() == b"slow"
