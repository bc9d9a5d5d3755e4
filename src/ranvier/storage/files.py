"""Opening a file that may be gzipped, and replacing a file all at once."""

from __future__ import annotations

import errno
import gzip
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

if sys.platform != "win32":
    import fcntl

STANDARD_INPUT = Path("-")


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


@contextmanager
def open_input(path: Path) -> Iterator[Any]:
    """Open for reading bytes, through gzip if the name ends in .gz. "-" is standard input."""
    if path == STANDARD_INPUT:
        yield sys.stdin.buffer
        return
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except EOFError as error:
        raise ValueError(f"{path} is truncated") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a sound gzip file: {error}") from error


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Whatever happens meanwhile, the path holds either what it held before or all of `content`."""
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file to write, which takes the path's place only once it is complete."""
    remove_drafts(path)
    with _draft_beside(path) as (draft, target):
        yield draft
        draft.flush()
        os.fsync(draft.fileno())
        if sys.platform == "win32":  # It cannot rename an open file. Elsewhere the lock must last.
            draft.close()
        if target.exists():
            shutil.copymode(target, draft.name)
        os.replace(draft.name, target)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what `write_atomically` would raise later, and change nothing."""
    with _draft_beside(path):
        pass


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Those that a killed process left of this one file. One that is being written stays."""
    target = Path(os.path.realpath(path))
    for draft in target.parent.glob(_draft_name(target, "*")):
        with suppress(OSError), ExitStack() as stack:
            if sys.platform != "win32":  # Windows itself refuses to remove an open file.
                fcntl.flock(stack.enter_context(draft.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()


def _create_locked(draft: Path) -> IO[bytes]:
    while True:
        file = draft.open("xb")
        if sys.platform != "win32":
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
        if draft.exists():  # Another save may have removed it before it was locked.
            return file
        file.close()


def _draft_name(target: Path, token: str) -> str:
    return f".ranvier-{zlib.crc32(os.fsencode(target.name)):08x}-{token}.tmp"


@contextmanager
def _draft_beside(path: str | os.PathLike[str]) -> Iterator[tuple[IO[bytes], Path]]:
    target = Path(os.path.realpath(path))  # A link stays, and what it points to is replaced.
    draft = target.parent / _draft_name(target, secrets.token_hex(6))
    try:
        if target.exists() and not target.is_file():
            raise OSError(errno.EINVAL, "It is a folder or a device, not a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "It is read-only")
        file = _create_locked(draft)
        try:
            with file:
                yield file, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.filename and os.fspath(error.filename) != str(draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # Not the draft's.
