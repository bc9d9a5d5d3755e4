"""Class labels, and the numbers that stand for them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ranvier.engines.interface import Array


def distinct_labels(y: Array, name: str = "y") -> Array:
    """In sorted order."""
    if y.dtype.kind in "biuf":
        classes = np.unique(y)
        if y.dtype.kind != "f" or np.all(classes == np.floor(classes)):
            return classes
        raise ValueError(
            f"Unknown label type: continuous. {name} holds fractions, which suit a regressor."
        )
    labels = y.tolist()
    if not all(issubclass(kind, str) for kind in set(map(type, labels))):
        raise ValueError(f"Unknown label type: {name} must be all whole numbers or all strings.")
    return np.array(sorted(set(labels)))


def class_indices(y: Array, classes: Array) -> Array:
    if y.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        indices = classes.searchsorted(y)
        if (classes.take(indices, mode="clip") == y).all():
            return indices.astype(np.int32)
    else:  # Hashing strings is much quicker than comparing them.
        index_of = {label: index for index, label in enumerate(classes.tolist())}
        indices = np.array([index_of.get(label, -1) for label in y.tolist()], np.int32)
        if indices.min() >= 0:
            return indices
    raise ValueError(
        f"`y` has classes not in `self.classes_`: it has {distinct_labels(y)}, and the model "
        f"has {classes}."
    )


def indicator_matrix(y: Array) -> Array:
    labels = y == 1
    if y.dtype.kind not in "biuf" or not np.array_equal(labels, y):
        raise ValueError(
            "Multioutput target data is not supported: a y of several columns is multilabel, "
            "and must hold only 0 and 1."
        )
    return np.asarray(labels)


def weight_of_each_class(
    class_weight: str | Mapping[Any, float], classes: Array, indices: Array, weights: Array | None
) -> Array:
    """With "balanced", every class that occurs has the same total weight."""
    if isinstance(class_weight, str):
        totals = np.bincount(indices, weights, len(classes))
        fair_share = totals.sum() / max(np.count_nonzero(totals), 1)
        balanced: Array = fair_share / np.where(totals > 0, totals, np.inf)
        return balanced
    labels = classes.tolist()
    unknown = class_weight.keys() - labels
    # A fold of a cross-validation may lack a class, so spare keys alone are no mistake.
    if unknown and labels - class_weight.keys():
        raise ValueError(f"class_weight names {unknown}, which are not among the classes {labels}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
