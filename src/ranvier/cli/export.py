"""`ranvier export`: a saved model as an ONNX file."""

from __future__ import annotations

from pathlib import Path

from ranvier.cli.outputs import check_outputs
from ranvier.cli.terminal import say
from ranvier.export import export_onnx
from ranvier.storage.model_file import read_model


def export(model: Path, out: Path) -> None:
    check_outputs({"--out": out}, [model])
    export_onnx(read_model(model), out)
    say(f"Wrote {out}")
