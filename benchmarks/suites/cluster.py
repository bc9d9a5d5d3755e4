"""Training on a Dask cluster of single-thread worker processes, on loopback."""

from __future__ import annotations

import logging
import os
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import dask.array as da
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, wait

from benchmarks import datasets
from benchmarks.duels import Duel, beside, tabulate
from benchmarks.options import Options
from benchmarks.processes import run_fresh
from benchmarks.tables import Bytes, Number, Row, Seconds, Share, Times, at_least, at_most
from benchmarks.timing import Timing, timed
from ranvier import AutoClassifier, MLPClassifier
from ranvier.dask import DaskAutoClassifier, DaskMLPClassifier
from ranvier.dask.pool import allowing_large_graphs
from ranvier.engines.codegen.target import host_targets

DEEP, EPOCHS, CHUNKS, POINTS = (256, 256, 256), 20, 8, 0.003

CLIENT_PEAK = """
import tracemalloc
import dask.array as da
from distributed import Client
from ranvier.dask import DaskMLPClassifier

def fit(rows, chunks):
    X = da.random.default_rng(0).random((rows, 54), "float32", chunks=(rows // chunks, 54))
    y = (X[:, 0] > X[:, 1]).astype(int)
    DaskMLPClassifier(max_iter=2, early_stopping=True).fit(X, y).score(X, y)

with Client({address!r}):
    fit(1000, 1)
    tracemalloc.start()
    fit({rows}, {chunks})
    print(tracemalloc.get_traced_memory()[1])
"""


@contextmanager
def cluster(workers: int) -> Iterator[Client]:
    with patch.dict(os.environ):  # Dask limits its workers' threads through this process's own.
        started = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
    with started, Client(started, set_as_default=False) as client:
        yield client


class Mnist:
    """Sorted by label."""

    def __init__(self, options: Options) -> None:
        X, y = (
            each[: options.rows(60_000)] for each in datasets.images(options.data_path("mnist"))
        )
        order = np.argsort(y, kind="stable")
        self.X, self.y = X[order], y[order]
        self.test = datasets.images(options.data_path("mnist"), "test")
        self.settings = {"max_iter": options.epochs(EPOCHS), "n_iter_no_change": np.inf}

    def on(self, client: Client) -> list[da.Array]:
        """In the workers' memory."""
        rows = -(-len(self.y) // CHUNKS)
        with allowing_large_graphs():
            arrays = client.persist(
                [da.from_array(self.X, (rows, -1)), da.from_array(self.y, rows)]
            )
        with client.as_current():
            wait(arrays)
        return arrays

    def accuracy(self, models: list) -> Share:
        return Share(statistics.mean(model.score(*self.test) for model in models))


def sorted_labels(options: Options) -> Iterator[Row]:
    mnist, seeds = Mnist(options), range(3)
    local = [MLPClassifier(random_state=s, **mnist.settings).fit(mnist.X, mnist.y) for s in seeds]
    with cluster(2) as client:
        data = mnist.on(client)
        spread = [
            DaskMLPClassifier(client=client, random_state=seed, **mnist.settings).fit(*data)
            for seed in seeds
        ]
    ours, theirs = mnist.accuracy(spread), mnist.accuracy(local)
    row = beside("MNIST sorted by label, mean of three seeds", ours, "one machine", theirs)
    yield row | at_least(theirs - POINTS, ours)


def _curve(model, data, test) -> np.ndarray:
    """The seconds since `fit` began, less those of this scoring, and the accuracy, by epoch."""
    points, began = [], time.perf_counter()

    def score(model, epoch) -> None:
        nonlocal began
        seconds = time.perf_counter() - began
        points.append((seconds, model.score(*test)))
        began = time.perf_counter() - seconds

    model.set_params(callbacks=score).fit(*data)
    return np.array(points)


def network(options: Options) -> Iterator[Row]:
    """Each run has its own seed. The curves are their medians of time, and means of accuracy."""
    mnist, runs = Mnist(options), {"one": [], "two": [], "threads": []}
    with cluster(1) as one, cluster(2) as two:
        contenders = {
            "one": (partial(DaskMLPClassifier, client=one), mnist.on(one)),
            "two": (partial(DaskMLPClassifier, client=two), mnist.on(two)),
            "threads": (partial(MLPClassifier, n_jobs=2), (mnist.X, mnist.y)),
        }
        for make, data in contenders.values():
            make(DEEP, max_iter=1).fit(*data)
        for seed in range(options.repeats):
            for name, (make, data) in contenders.items():
                model = make(DEEP, random_state=seed, **mnist.settings)
                runs[name].append(_curve(model, data, mnist.test))
    seconds = {name: np.median(curves, axis=0)[:, 0] for name, curves in runs.items()}
    accuracy = {name: np.mean(curves, axis=0)[:, 1] for name, curves in runs.items()}

    def between(ours: float, theirs: float, rival: str = "1 worker") -> Duel:
        return Duel(Timing(ours, None), Timing(theirs, None), rival)

    def reaching(goal: float, name: str) -> float:
        return min(seconds[name][accuracy[name] >= goal], default=np.inf)

    last = [Share(accuracy[name][-1]) for name in ("two", "one")]
    yield between(seconds["two"][-1], seconds["one"][-1]).faster(f"{DEEP}, all epochs", 1.6)
    yield beside("its accuracy", last[0], "1 worker", last[1]) | at_least(last[1], last[0])
    for what, goal in (("best", accuracy["one"].max()), ("last", last[1])):
        duel = between(reaching(goal, "two"), reaching(goal, "one"))
        yield duel.faster(f"first to reach 1 worker's {what} accuracy, {Share(goal)}", 1.6)
    yield between(seconds["two"][-1], seconds["threads"][-1], "2 threads").row("all epochs")


def ensemble(options: Options) -> Iterator[Row]:
    X = pd.read_csv(options.data_path("tabular/phoneme.csv.gz"))
    X = X.sample(options.rows(len(X)), random_state=0)
    y, runs = X.pop(X.columns[-1]), {}
    with cluster(1) as one, cluster(2) as two:
        for client in (one, two):
            DaskAutoClassifier(client=client).fit(X[:300], y[:300])
        for client in [two, one] * options.repeats:
            model = DaskAutoClassifier(client=client, random_state=0)
            runs.setdefault(client, []).append(timed(partial(model.fit, X, y)))
    medians = [sorted(each, key=lambda run: run.seconds)[len(each) // 2] for each in runs.values()]
    yield Duel(*medians, "1 worker").faster("the default ensemble on phoneme", 1.8)
    local = AutoClassifier(random_state=0).fit(X, y).predict_proba(X)
    gap = Number(abs(medians[0].result.predict_proba(X) - local).max())
    yield {"what": "greatest difference from one machine's probabilities"} | at_most(0, gap)


def killed(options: Options) -> Iterator[Row]:
    mnist = Mnist(options)
    with cluster(2) as client:
        data, victim = mnist.on(client), max(client.run(os.getpid).values())
        model = partial(DaskMLPClassifier, DEEP, client=client, random_state=0, **mnist.settings)
        model(max_iter=1).fit(*data)
        whole = timed(lambda: model().fit(*data))
        threading.Timer(whole.seconds / 2, os.kill, (victim, signal.SIGKILL)).start()
        hurt = timed(lambda: model().fit(*data))
        assert not psutil.pid_exists(victim)
    yield Duel(hurt, whole, "no kill").row("a worker killed half-way")
    ours, theirs = (mnist.accuracy([each.result]) for each in (hurt, whole))
    yield beside("its accuracy", ours, "no kill", theirs) | at_least(theirs, ours)


def awkward(options: Options) -> Iterator[Row]:
    """L-BFGS draws nothing at random after its start, so one machine's weights are the truth."""
    X, y = datasets.synthetic(options.rows(20_000), 54, 7)
    X, y = X[np.argsort(y)], np.sort(y)
    y[-1] = 7
    kept = np.arange(len(y)) >= len(y) // 4
    settings = {"solver": "lbfgs", "max_iter": 10, "precision": "float64", "random_state": 0}
    local = MLPClassifier(**settings).fit(X[kept], y[kept])
    with cluster(2) as client:
        lesser, one = list(host_targets())[-1], [min(client.nthreads())]
        client.run(lambda: os.environ.update(RANVIER_ISA=lesser), workers=one)
        rows, labels, mask = (da.from_array(a, {0: len(y) // CHUNKS}) for a in (X, y, kept))
        model = DaskMLPClassifier(client=client, **settings).fit(rows[mask], labels[mask])
        gap = abs(client.compute(model.predict_proba(rows)).result() - local.predict_proba(X)).max()
    what = f"empty chunks, unknown sizes, a class of one row, a worker on {lesser}: probabilities"
    yield {"what": what, "beside": "one machine"} | at_most(1e-9, Number(gap))


def memory(options: Options) -> Iterator[Row]:
    few = options.rows(500_000)
    with cluster(2) as client:
        script = partial(CLIENT_PEAK.format, address=client.scheduler.address)
        small, large, many = (
            Bytes(run_fresh(script(rows=rows, chunks=chunks)))
            for rows, chunks in ((few, CHUNKS), (10 * few, CHUNKS), (10 * few, 10 * CHUNKS))
        )
    what = f"the client's peak allocation on {10 * few:,} x 54"
    yield beside(what, large, f"{few:,} rows", small) | at_most(1.1, Times(large / small))
    yield beside(f"the same in {10 * CHUNKS} chunks", many, f"{CHUNKS} chunks", large)


def rounds(options: Options) -> Iterator[Row]:
    """With one small batch in each shard, an epoch is a round's overhead and little else."""
    with cluster(2) as client:
        for hidden, shards in [((100,), n) for n in (2, 8, 64, 512)] + [
            (DEEP, 2),
            ((1024,) * 3, 2),
        ]:
            X, y = datasets.synthetic(100 * shards, 54, 7)
            readings = []

            def read(model, epoch, readings=readings) -> None:
                sent = psutil.net_io_counters().bytes_sent
                readings.append((time.perf_counter(), time.process_time(), sent))

            model = DaskMLPClassifier(hidden, client=client, n_shards=shards, callbacks=read)
            model.set_params(max_iter=4 if shards > 8 else 30, rate_factor=1, tol=0).fit(X, y)
            seconds, serial, sent = np.median(np.diff(readings, axis=0), axis=0)
            size = sum(each.size for each in model.coefs_ + model.intercepts_)
            what = f"a round of {size:,} parameters on {shards} shards, sending {Bytes(sent)}"
            yield beside(what, Seconds(seconds), "client's and scheduler's CPU", Seconds(serial))


def shards(options: Options) -> Iterator[Row]:
    """What an epoch achieves depends on the shards, and not on the workers that hold them."""
    mnist, first = Mnist(options), None
    with cluster(2) as client:
        data = mnist.on(client)
        for count in (1, 2, 8, 64):
            model = DaskMLPClassifier(client=client, n_shards=count, random_state=0)
            accuracy = _curve(model.set_params(**mnist.settings), data, mnist.test)[:, 1]
            first = accuracy if first is None else first
            worth = min(np.flatnonzero(first >= accuracy[-1]) + 1, default=f"over {len(first)}")
            what = f"MNIST in {count} shards, at {Times(model.rate_factor_)} the rate"
            yield beside(what, Share(accuracy[-1]), "epochs that 1 shard takes to that", worth)


CASES = {
    "sorted": sorted_labels,
    "network": network,
    "ensemble": ensemble,
    "killed": killed,
    "awkward": awkward,
    "client": memory,
    "rounds": rounds,
    "shards": shards,
}
run = partial(tabulate, "A cluster", CASES)
