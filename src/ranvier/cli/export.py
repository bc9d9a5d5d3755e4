"""`ranvier export`: a saved model in the format that the suffix of --out names."""

from __future__ import annotations

from ranvier.cli.console import say
from ranvier.cli.options import Export
from ranvier.cli.outputs import EXPORTS, check_outputs
from ranvier.export import export
from ranvier.model.file import read_model


def run(options: Export) -> None:
    out = options.out
    if kind := EXPORTS.get(out.suffix.lower()):  # `export` refuses any other.
        check_outputs({"--out": (out, kind)}, [options.model])
    export(read_model(options.model), out, coverage=options.coverage)
    say(f"Wrote {out}" + f" and {out.with_suffix('.h')}" * (out.suffix.lower() == ".c"))
