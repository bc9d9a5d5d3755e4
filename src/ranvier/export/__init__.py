"""A model as ONNX or as C. Both are written from one trace of the code that NumPy runs."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from ranvier.export.tracing import trace
from ranvier.model import Model
from ranvier.storage.files import write_atomically

SUFFIXES = {".onnx": "onnx"}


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
    if find_spec("onnx") is None:
        raise ImportError('onnx is not installed: pip install "ranvier[onnx]"')
    from ranvier.export.onnx_writer import onnx_file

    write_atomically(path, onnx_file(trace(model, coverage)))
