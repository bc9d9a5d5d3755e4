"""The maths of one element: activations, losses, optimisers and schedules.

Each formula is written once, with the functions in `vocabulary`, and every engine reads it. The
names exported here are all that a user's own activation or loss needs.
"""

from ranvier.formulas.activations import Activation
from ranvier.formulas.losses import Loss
from ranvier.formulas.vocabulary import (
    arctan,
    cos,
    erf,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    row_max,
    row_sum,
    sin,
    sqrt,
    tanh,
    where,
)

__all__ = [
    "Activation",
    "Loss",
    "arctan",
    "cos",
    "erf",
    "exp",
    "expm1",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "row_max",
    "row_sum",
    "sin",
    "sqrt",
    "tanh",
    "where",
]
