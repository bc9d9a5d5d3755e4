"""What checkpoints cost."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial, wraps
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import numpy as np
from sklearn.base import clone

from benchmarks import datasets
from benchmarks.duels import duel, tabulate
from benchmarks.options import Options
from benchmarks.tables import Bytes, Row, Share, at_most
from ranvier import AutoClassifier, MLPClassifier
from ranvier.training import checkpoint
from ranvier.training.checkpoint import Checkpointer

MOST_COST = 0.03
_WORK = [(checkpoint, "digest_of"), (checkpoint.CheckpointFile, "read"), (Checkpointer, "save")]


def _cost(what: str, model, X: np.ndarray, y: np.ndarray, options: Options) -> Iterator[Row]:
    """Two fits differ by more than the cost, so the work is also timed where it is done."""
    shares, sizes = [], []

    def with_checkpoints() -> None:
        spent = []

        def clocked(work):
            @wraps(work)
            def run(*given, **named):
                started = perf_counter()
                result = work(*given, **named)
                spent.append(perf_counter() - started)
                return result

            return run

        with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
            for owner, name in _WORK:
                patches.enter_context(patch.object(owner, name, clocked(getattr(owner, name))))
            started, path = perf_counter(), Path(folder, "fit.checkpoint")
            clone(model).set_params(checkpoint=path).fit(X, y)
            shares.append(sum(spent) / (perf_counter() - started))
            sizes.append(path.stat().st_size)

    result = duel(with_checkpoints, lambda: clone(model).fit(X, y), options, "no checkpoint")
    yield result.row(what) | at_most(MOST_COST, Share(1 / result.speedup - 1))
    what = f"its share spent on fingerprints and on saving {Bytes(sizes[-1])}"
    yield {"what": what, **at_most(MOST_COST, Share(np.median(shares)))}


def network(options: Options) -> Iterator[Row]:
    X, y = datasets.images(options.data_path("mnist"))
    epochs = options.epochs(16)
    model = MLPClassifier((1024, 1024), max_iter=epochs, batch_size=512, tol=0, random_state=0)
    yield from _cost(f"(1024, 1024) on MNIST, {epochs} epochs", model, X, y, options)


def ensemble(options: Options) -> Iterator[Row]:
    X, y = datasets.letters(options.data_path("tabular/letter.csv.gz"))
    rows = options.rows(len(X))
    model = AutoClassifier(random_state=0, checkpoint_interval=10)
    yield from _cost("the ensemble on letter, saved every 10 s", model, X[:rows], y[:rows], options)


CASES = {"saved_network": network, "saved_ensemble": ensemble}
run = partial(tabulate, "Checkpoints", CASES)
