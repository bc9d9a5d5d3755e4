"""From an error to a line that says what to do about it at the command line."""

from __future__ import annotations

import re

from ranvier.cli.options import OPTION_FOR
from ranvier.engines.interface import NonFiniteInputError
from ranvier.messages import spelled
from ranvier.training.checkpoint import CheckpointError

DIVERGED = "training diverged: try a lower --learning-rate"

_EXTRAS = {"python_calamine": "excel", "PIL": "pictures", "onnx": "onnx"}
_BAD_ARGUMENT = re.compile(r"The '(\w+)' parameter of \w+ (must be .*)")


def explain(error: Exception, is_training: bool) -> str:
    context = getattr(error, "__notes__", [])
    return ": ".join([*context, _cause(error, is_training and not context)])


def _cause(error: Exception, is_training: bool) -> str:
    if isinstance(error, ImportError) and (extra := _EXTRAS.get(str(error.name).split(".")[0])):
        return f'this needs a package that is not installed: pip install "ranvier[{extra}]"'
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if (bad := _BAD_ARGUMENT.fullmatch(str(error))) and bad[1] in OPTION_FOR:
        wanted = bad[2].replace(", or an instance of Activation, or a sequence of these", "")
        return f"{OPTION_FOR[bad[1]]} {wanted}"
    if isinstance(error, CheckpointError):
        return spelled(error, lambda argument: OPTION_FOR.get(argument.name, argument.name))
    if str(error).startswith("solver='lbfgs' and"):
        return "--solver lbfgs needs all the rows in memory: raise --max-memory, or take another"
    if str(error).startswith("checkpoint=") and "lbfgs" in str(error):
        return "--solver lbfgs cannot carry on from a --checkpoint"
    if str(error).startswith("Solver produced non-finite"):
        return DIVERGED
    if isinstance(error, NonFiniteInputError):
        return "a number is too large for the network, whose float32 ends near 3e38"
    if str(error).startswith("augment=True needs"):
        return "--augment needs grey pictures"
    return str(error) or "there is not enough memory"
