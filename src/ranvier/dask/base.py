"""What all the cluster's estimators share: a client, lazy answers, and a way back."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, ClassVar, Self

from distributed import Client
from sklearn.utils.metaestimators import available_if

from ranvier.dask import lazy
from ranvier.dask.chunks import is_lazy
from ranvier.dask.team import Team
from ranvier.estimators import rules

_RULES = {
    "client": rules.NONE
    | rules.Rule("a Dask Client", lambda x: isinstance(x, Client) and not x.asynchronous),
    "device": rules.Rule("'cpu', on a cluster", lambda x: x == "cpu"),
}


def lazily(kind: type, name: str) -> Any:
    """The method of that name, which for a Dask array or frame gives a Dask array."""
    local = getattr(kind, name)

    @wraps(local)
    def method(self: OnCluster, X: Any, *arguments: Any, **options: Any) -> Any:
        def ask(model: Any, rows: Any) -> Any:
            return local(model, rows, *arguments, **options)

        if not is_lazy(X):
            return ask(self, X)
        return lazy.answers(self._for_workers(), ask, X, self._sample(ask, X))

    def is_available(self: OnCluster) -> bool:
        return bool(vars(kind).get(name, local).__get__(self, type(self)))

    return available_if(is_available)(method)


class OnCluster:
    """A mixin, which goes before the ordinary estimator `_LOCAL`."""

    _LOCAL: ClassVar[Any]
    client: Client | None

    def to_local(self) -> Any:
        """The ordinary estimator, with these arguments and a copy of all that has been learnt."""
        callbacks = getattr(self, "callbacks", None)  # A copy would tell nobody what it hears.
        return copy.deepcopy(self._as_local(), {id(callbacks): callbacks})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As the ordinary estimator's. For a Dask array or frame, the workers compute it."""
        if not is_lazy(X):
            return float(self._LOCAL.score(self, X, y, sample_weight))
        model = self._for_workers()
        with Team(self._client()) as team:
            return lazy.score(team, model, X, y, sample_weight)

    def report(self, path: Any, X: Any, y: Any, **options: Any) -> None:
        """As the ordinary estimator's, for rows in memory."""
        if is_lazy(X) or is_lazy(y):
            raise TypeError("report needs its rows in memory: compute them, or a sample of them.")
        self.to_local().report(path, X, y, **options)

    def _client(self) -> Client:
        rules.check_values(self, {"client": _RULES["client"]})
        try:
            return self.client or Client.current()
        except ValueError:
            raise ValueError(
                f"{type(self).__name__} needs a cluster: pass client=, or make a dask Client."
            ) from None

    def _check_arguments(self) -> None:
        self._LOCAL._check_arguments(self)
        rules.check_values(self, _RULES)

    def _as_local(self) -> Any:
        """It shares this model's arrays."""
        own = {field.name for field in fields(self)}  # type: ignore[arg-type]
        own -= {field.name for field in fields(self._LOCAL)}
        local = self._LOCAL()
        vars(local).update({name: each for name, each in vars(self).items() if name not in own})
        return local

    def _for_workers(self) -> Any:
        """A fitted copy, to predict with on one thread: a worker runs a task on each."""
        raise NotImplementedError

    def _sample(self, ask: Callable[[Any, Any], Any], X: Any) -> Any:
        """An answer of the type and the shape that X's rows will get."""
        raise NotImplementedError

    def __sklearn_clone__(self) -> Self:
        clone: Self = self._LOCAL.__sklearn_clone__(copy.copy(self))
        clone.client = self.client
        return clone

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))  # type: ignore[attr-defined]
        twin.client = self.client
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A connection cannot be pickled."""
        return {**self._LOCAL.__getstate__(self), "client": None}
