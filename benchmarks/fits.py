"""ranvier's side of a timing: the public `fit`, with its kernels already compiled."""

from collections.abc import Callable
from typing import Any

from benchmarks.workload import Workload
from ranvier import MLPClassifier


def our_fit(workload: Workload, estimator: type = MLPClassifier, **changes: Any) -> Callable:
    precision = {"precision": "bfloat16"} if workload.bfloat16 else {}
    arguments = workload.arguments() | precision | changes
    estimator(**arguments | {"max_iter": 1}).fit(workload.X, workload.y)
    return lambda: estimator(**arguments).fit(workload.X, workload.y)
