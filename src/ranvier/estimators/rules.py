"""What each argument may be."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from ranvier.formulas.activations import ACTIVATIONS, Activation
from ranvier.messages import Argument, InvalidArgumentError, Message, PythonOnly
from ranvier.network.initial import INITS
from ranvier.resources import LEAST_MEMORY, bytes_in

_WHOLE = (int, np.integer)
_REAL = (float, np.floating, *_WHOLE)


@dataclass(frozen=True)
class Rule:
    wanted: str
    allows: Callable[[Any], object]

    def __or__(self, other: Rule) -> Rule:
        one, another = self.allows, other.allows
        is_optional = any(isinstance(each.wanted, PythonOnly) for each in (self, other))
        wanted = Message(self.wanted, PythonOnly(", or ") if is_optional else ", or ", other.wanted)
        return Rule(wanted, lambda x: one(x) or another(x))


def is_sequence(value: object) -> bool:
    return isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) == 1


def as_list(value: Any) -> list[Any]:
    return list(value) if is_sequence(value) else [value]


def one_of(*names: str) -> Rule:
    wanted = ", ".join(map(repr, names))
    return Rule(wanted, lambda x: isinstance(x, str) and x in names)


def instance_of(kind: type) -> Rule:
    return Rule(PythonOnly(f"an instance of {kind.__name__}"), lambda x: isinstance(x, kind))


def number(wanted: str, holds: Callable[[Any], object]) -> Rule:
    return Rule(f"a number {wanted}", lambda x: isinstance(x, _REAL) and holds(x))


def one_or_several(rule: Rule) -> Rule:
    several = PythonOnly("a sequence of these")
    return rule | Rule(several, lambda x: is_sequence(x) and all(map(rule.allows, x)))


NONE = Rule(PythonOnly("None"), lambda x: x is None)
BOOLEAN = Rule("True or False", lambda x: isinstance(x, (bool, np.bool_)))
COUNT = Rule("a positive integer", lambda x: isinstance(x, _WHOLE) and x > 0)
POSITIVE = number("above 0", lambda x: 0 < x < math.inf)
NOT_NEGATIVE = number("of at least 0", lambda x: 0 <= x < math.inf)
SHARE = number("of at least 0 and below 1", lambda x: 0 <= x < 1)
LABEL = Rule("a class", lambda x: isinstance(x, (str, np.bool_, *_REAL)) and x == x)
CLASS_WEIGHT = (
    NONE
    | one_of("balanced")
    | Rule(
        "a dict from classes to numbers of at least 0",
        lambda x: isinstance(x, Mapping) and all(map(NOT_NEGATIVE.allows, x.values())),
    )
)

RULES = {
    "hidden_layer_sizes": one_or_several(COUNT) | one_of("auto"),
    "activation": one_or_several(one_of(*ACTIVATIONS) | instance_of(Activation)),
    "solver": one_of("adam", "adamw", "sgd", "adagrad", "rmsprop", "lbfgs"),
    "alpha": NOT_NEGATIVE,
    "batch_size": one_of("auto", "full") | COUNT,
    "learning_rate": one_of("constant", "invscaling", "adaptive", "harmonic", "cosine"),
    "learning_rate_init": POSITIVE,
    "power_t": NOT_NEGATIVE,
    "max_iter": COUNT,
    "shuffle": BOOLEAN,
    "random_state": NONE
    | Rule("an integer from 0 to 2**32 - 1", lambda x: isinstance(x, _WHOLE) and 0 <= x < 2**32)
    | instance_of(np.random.RandomState),
    "tol": NOT_NEGATIVE,
    "verbose": BOOLEAN | Rule("a level from 0", lambda x: isinstance(x, _WHOLE) and x >= 0),
    "warm_start": BOOLEAN,
    "momentum": number("from 0 to 1", lambda x: 0 <= x <= 1),
    "nesterovs_momentum": BOOLEAN,
    "early_stopping": BOOLEAN,
    "validation_fraction": SHARE,
    "beta_1": SHARE,
    "beta_2": SHARE,
    "epsilon": POSITIVE,
    "n_iter_no_change": COUNT | Rule("np.inf", lambda x: isinstance(x, _REAL) and x == math.inf),
    "max_fun": COUNT,
    "rho": SHARE,
    "weight_decay": NOT_NEGATIVE,
    "max_gradient_norm": NONE | POSITIVE,
    "dropout": one_or_several(SHARE),
    "init": one_of(*INITS),
    "init_scale": POSITIVE,
    "fit_intercept": one_or_several(BOOLEAN),
    "stopping_metric": one_of("auto", "loss")
    | Rule("the name of a scorer", lambda x: isinstance(x, str) and x in get_scorer_names())
    | Rule("a function of (model, X, y)", callable),
    "callbacks": NONE | one_or_several(Rule("a function of (model, epoch)", callable)),
    "precision": one_of("auto", "bfloat16", "float32", "float64"),
    "n_jobs": NONE | Rule("an integer other than 0", lambda x: isinstance(x, _WHOLE) and x != 0),
    "engine": one_of("auto", "cpu", "reference"),
    "max_memory": NONE
    | Rule("a size of at least 66kB, such as 2GB", lambda x: (bytes_in(x) or 0) >= LEAST_MEMORY),
    "checkpoint": NONE | Rule("a path", lambda x: isinstance(x, str | os.PathLike) and x != ""),
    "checkpoint_interval": NONE | NOT_NEGATIVE,
    "device": Rule(
        "'cpu', 'cuda', or 'cuda:N' for GPU number N",
        lambda x: isinstance(x, str) and re.fullmatch("cpu|cuda(:[0-9]{1,4})?", x),
    ),
}


_OUR_NAMES = {
    "sigmoid": "logistic",
    "swish": "silu",
    "linear": "identity",
    "mse": "squared_error",
    "mean_squared_error": "squared_error",
    "mae": "absolute_error",
    "cross_entropy": "log_loss",
    "logloss": "log_loss",
    "auc": "roc_auc",
}
"""For what other libraries call otherwise."""


def check_values(estimator: object, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        if not rule.allows(value := getattr(estimator, name)):
            subject = Argument(name, text=f"The {name!r} parameter of {type(estimator).__name__}")
            hints = [
                f" What others call {each!r} is {ours!r} here."
                for each in dict.fromkeys(map(str, as_list(value)))
                if (ours := _OUR_NAMES.get(each.lower())) and rule.allows(ours)
            ]
            problem = Message(" must be ", rule.wanted, f". Got {value!r} instead.")
            raise InvalidArgumentError(Message(subject, problem, *hints))


def refuse(estimator: object, name: str, other: str) -> None:
    one, another = (Argument(each, getattr(estimator, each)) for each in (name, other))
    raise InvalidArgumentError(Message(one, " cannot take effect with ", another, "."))


def only_with(estimator: object, name: str, default: object, other: str, wanted: str) -> None:
    """Refuse a changed argument that only one choice of another argument reads."""
    value = getattr(estimator, name)
    if getattr(estimator, other) != wanted and (is_sequence(value) or value != default):
        refuse(estimator, name, other)
