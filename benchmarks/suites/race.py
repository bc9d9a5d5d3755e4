"""Seven set workloads, and some harder shapes, against the fastest peer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import datasets
from benchmarks.contest import Entry, contest
from benchmarks.options import Options
from benchmarks.tables import Table
from benchmarks.workload import Workload
from ranvier.engines.codegen.target import host_target

FLOORS = {"tiny": 3, "online": 10, "small": 4, "table": 3, "image": 2.5, "deep": 2, "wide": 1.9}
OTHERS = {"tiny+momentum": 3, "online+momentum": 10}
OTHERS |= {"dense_rows": 3, "dense_rows+momentum": 3, "dense_rows+adam": 3}
OTHERS |= {"large_batch": 1.5, "many_classes": 2.5}
OTHERS |= {"image+bfloat16": 2.5, "deep+bfloat16": 2.5, "wide+bfloat16": 1.2}
CASES = FLOORS | OTHERS
VARIANTS = {
    "": {},
    "momentum": {"momentum": 0.9},
    "adam": {"solver": "adam"},
    "bfloat16": {"bfloat16": True},
}


def workload(name: str, options: Options) -> Workload:
    """A case by name, at the scale that the options ask for."""
    name, _, variant = name.partition("+")
    return options.scaled(replace(_in_full(name, options), **VARIANTS[variant]))


def _in_full(name: str, options: Options) -> Workload:
    match name:
        case "tiny":
            return Workload(*datasets.iris(), (6,), "tanh", "sgd", batch=30, epochs=1000)
        case "online":
            mnist = datasets.images(options.data_path("mnist"))
            return Workload(*mnist, (100,), "logistic", "sgd", batch=1, epochs=5).head(2000)
        case "small":
            letters = datasets.letters(options.data_path("tabular/letter.csv.gz"))
            return Workload(*letters, (64, 64), batch=32).head(16_000)
        case "table":
            return Workload(*datasets.synthetic(40_000, 54, 7), (100,), batch=200)
        case "image":
            return Workload(*datasets.images(options.fashion_path()), (100,), batch=200)
        case "deep":
            return Workload(*datasets.synthetic(20_480, 54, 7), (256, 256, 256), batch=256)
        case "wide":
            return Workload(*datasets.images(options.fashion_path()), (1024, 1024), batch=512)
        case "dense_rows":
            return Workload(*datasets.synthetic(2000, 90, 10), (100,), "tanh", "sgd", 1, epochs=5)
        case "large_batch":
            return Workload(*datasets.synthetic(20_000, 200, 10), (300, 300), "tanh", batch=2000)
        case "many_classes":
            return Workload(*datasets.synthetic(20_000, 64, 400), (100,), batch=200)
    raise KeyError(name)


def run(options: Options) -> Iterator[Table]:
    names = options.chosen(CASES)
    if not (options.only or host_target().has_fast_bfloat16):
        names = [name for name in names if "bfloat16" not in name]
    entries = (Entry(name, workload(name, options), CASES[name], name in FLOORS) for name in names)
    return contest("The race", entries, 3.2, options)
