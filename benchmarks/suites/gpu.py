"""On one GPU: one network and 64 at once against the peers, and the ensemble against two cores."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.contest import mean_row
from benchmarks.fits import our_fit
from benchmarks.options import Options
from benchmarks.suites import race
from benchmarks.suites.accuracy.splits import chosen_splits
from benchmarks.tables import Number, Row, Seconds, Table, Times, at_least, show_progress
from benchmarks.timing import Timing, interleaved, timed
from benchmarks.workload import ALPHA, RATE, Workload
from ranvier import AutoClassifier
from ranvier.engines import choose_engine, networks_at_once
from ranvier.engines.cuda.driver import open_gpu
from ranvier.engines.interface import Examples, State, StepConfig
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.optimizers import Adam
from ranvier.network import Layer, Network, Parameters

IN_MEAN, TABLES = ("small", "table", "image", "deep"), ("covertype", "adult")
CASES = (*IN_MEAN, "wide", "many", *TABLES)
MEMBERS = 64

Entrant = tuple[str, Callable]


def run(options: Options) -> Iterator[Table]:
    card = open_gpu(0).name  # First, so that the driver starts with all its hardware queues.
    if names := options.chosen(TABLES):
        yield Table(f"AutoClassifier, on {card}", [_ensemble(name, options) for name in names])
    if options.chosen(["many"]):
        yield Table(f"{MEMBERS} networks, on {card}", [_many(options)])
    if names := options.chosen([*IN_MEAN, "wide"]):
        workloads = {name: race.workload(name, options) for name in names}
        with ThreadPoolExecutor() as pool:  # Each of JAX's takes some twenty seconds to compile.
            by_jax = {name: _variants("jax", each, pool.map) for name, each in workloads.items()}
        rows = [
            _single(name, each, list(by_jax[name]), options) for name, each in workloads.items()
        ]
        if ratios := [row["over the fastest"] for row in rows if row["case"] in IN_MEAN]:
            rows.append(mean_row("case", ratios, 3))
        note = "Ours is the public `fit`, with checks and upload. The peers' rows start on the GPU."
        yield Table(f"One network, on {card}", rows, note)


def _variants(peer: str, workload: Workload, map_: Callable = map, **fixed) -> Iterator[Entrant]:
    module = importlib.import_module(f"benchmarks.peers.{peer}_cuda_fit")

    def prepare(settings: dict) -> Entrant:
        name = f"{peer}, TF32" if settings.get("tf32") else peer
        return name, module.prepare(workload, **settings, **fixed)

    return map_(prepare, module.VARIANTS)


def _race(case: str, ours: Callable, peers: list[Entrant], repeats: int) -> Row:
    """Of the variants that share a name, the fastest counts. TF32 keeps 11 bits of each factor."""
    entrants = [("ranvier", ours), *peers]
    timings = interleaved({str(place): fit for place, (_, fit) in enumerate(entrants)}, repeats)
    best: dict[str, Timing] = {}
    for (name, _), timing in zip(entrants, timings.values(), strict=True):
        best[name] = min(timing, best.get(name, timing), key=lambda each: each.seconds)
    ratios = {name: best[name].seconds / best["ranvier"].seconds for name, _ in peers}
    losses = (getattr(timing.result, "loss_", timing.result) for timing in best.values())
    row = {
        "case": case,
        **{name: Seconds(timing.seconds) for name, timing in best.items()},
        "over the fastest": Times(min(ratios.values())),
        "over float32": Times(min(ratio for name, ratio in ratios.items() if "TF32" not in name)),
        "last losses": ", ".join(str(Number(loss)) for loss in losses),
    }
    show_progress(row)
    return row


def _single(name: str, workload: Workload, by_jax: list[Entrant], options: Options) -> Row:
    peers = [*_variants("torch", workload), *by_jax]
    row = _race(name, our_fit(workload, device="cuda"), peers, options.repeats)
    return row | (at_least(1, row["over float32"]) if name == "wide" else {})


def _many(options: Options) -> Row:
    workload = race.workload("deep", options)
    ours = _members_fit(workload)
    ours()
    row = _race("many", ours, list(_variants("torch", workload, members=MEMBERS)), options.repeats)
    return row | at_least(2, row["over float32"])


def _members_fit(workload: Workload) -> Callable[[], float]:
    """The engine as an ensemble uses it: a thread for each member, with its own order of rows."""
    weights, biases = zip(*workload.initial_layers(), strict=True)
    hidden = (Layer(*w.shape, ACTIVATIONS[workload.activation]) for w in weights[:-1])
    network = Network((*hidden, Layer(*weights[-1].shape)))
    flat = np.concatenate([each.ravel() for each in (*weights, *biases)])
    step_config = StepConfig(LOSSES["softmax_log_loss"], Adam(), workload.batch, ALPHA)

    at_once = networks_at_once("cuda", 1)

    def member(examples: Examples, seed: int) -> float:
        state = State.start(Parameters(network, np.float32, flat), step_config.optimizer)
        trainer = choose_engine("cuda", ways=at_once).trainer(state, step_config)
        random = np.random.default_rng(seed)
        for _ in range(workload.epochs):
            cost = trainer.train(examples, random.permutation(workload.rows), RATE)
        trainer.store()
        return sum(cost) / workload.rows

    def fit() -> float:
        X = workload.X.view()
        X.flags.writeable = False
        with ThreadPoolExecutor(at_once) as pool:
            losses = pool.map(member, [Examples(X, workload.y)] * MEMBERS, range(MEMBERS))
            return float(np.mean(list(losses)))

    return fit


def _ensemble(name: str, options: Options) -> Row:
    (split,) = chosen_splits(Options(**vars(options) | {"tables": [name], "splits": [0]}))

    def fit(**where) -> Callable[[], AutoClassifier]:
        return lambda: AutoClassifier(random_state=0, **where).fit(split.X, split.y)

    first = timed(fit(device="cuda"))
    on_gpu = interleaved({"GPU": fit(device="cuda")}, options.repeats)["GPU"]
    on_cores = timed(fit(n_jobs=2))  # Its compiling is a fiftieth of this.
    row = {
        "table": name,
        "two cores": Seconds(on_cores.seconds),
        "GPU": Seconds(on_gpu.seconds),
        "GPU, first fit": Seconds(first.seconds),
        "error, two cores": f"{split.error_of(on_cores.result, split.X_test):.4f}",
        "error, GPU": f"{split.error_of(on_gpu.result, split.X_test):.4f}",
        **at_least(20, Times(on_cores.seconds / on_gpu.seconds)),
    }
    show_progress(row)
    return row
