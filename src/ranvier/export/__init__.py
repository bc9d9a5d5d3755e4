"""A model as ONNX or as C. Both are written from one trace of the code that NumPy runs."""

from __future__ import annotations

import os
import warnings
from importlib.util import find_spec
from pathlib import Path

from ranvier.export.c_writer import BANNER, c_files
from ranvier.export.tracing import left_to_the_caller, trace
from ranvier.model import Model
from ranvier.storage.files import replacing, write_atomically

SUFFIXES = {".onnx": "onnx", ".c": "c"}


def export(
    model: Model,
    path: str | os.PathLike[str],
    format: str | None = None,
    coverage: float | None = None,
) -> None:
    """Write the model as docs/export.md describes. If that fails, the path keeps what it held."""
    path = Path(path)
    if (format := format or SUFFIXES.get(path.suffix.lower())) is None:
        raise ValueError(f"{path} must end in {' or '.join(SUFFIXES)}, which chooses the format")
    (_write_c if format == "c" else _write_onnx)(model, path, coverage)
    if note := left_to_the_caller(model):
        warnings.warn(note, stacklevel=3)


def _write_onnx(model: Model, path: Path, coverage: float | None) -> None:
    if find_spec("onnx") is None:
        raise ImportError('onnx is not installed: pip install "ranvier[onnx]"')
    from ranvier.export.onnx_writer import NATIVE, UNSEEN_WORDS, onnx_file

    graph = trace(model, coverage, native=NATIVE)
    write_atomically(path, onnx_file(graph))
    if "text" in graph.inputs.values():
        warnings.warn(UNSEEN_WORDS, stacklevel=4)


def _write_c(model: Model, path: Path, coverage: float | None) -> None:
    if path.suffix.lower() == ".h":
        raise ValueError(f"{path} would be its own header: name the .c file")
    header = path.with_suffix(".h")
    if header.is_file() and not header.read_bytes().startswith(BANNER.encode()):
        raise ValueError(
            f"{header} was not written by ranvier, and would be replaced: choose another name"
        )
    files = c_files(trace(model, coverage, stacked=False), path.stem)
    with replacing(header) as header_file, replacing(path) as source_file:
        header_file.write(files.header.encode())
        source_file.write(files.source.encode())
