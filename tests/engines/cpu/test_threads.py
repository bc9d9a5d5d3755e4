"""Threads change no bit, and neither do forks or other callers."""

import itertools
import multiprocessing
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse

from ranvier.engines.cpu import CpuEngine, trainer
from ranvier.engines.cpu.parallel.data_parallel import DataParallel
from ranvier.engines.cpu.parallel.tensor_parallel import TensorParallel
from ranvier.engines.cpu.runtime import threads
from ranvier.engines.cpu.runtime.threads import Autotuner
from ranvier.engines.cpu.step.layout import Layout
from ranvier.engines.interface import State
from ranvier.engines.reference import ReferenceEngine
from ranvier.formulas.augmentation import Augmentation
from ranvier.formulas.outputs import OUTPUTS
from tests.engines.cases import EMBEDDING, LARGE, TARGETS, make_case


def assert_identical(first, second):
    for name, value in first.items():
        np.testing.assert_array_equal(second[name], value, err_msg=name)


@pytest.mark.parametrize(
    ("shape", "container", "front"),
    [
        (shape, *variant)
        for shape in LARGE.values()
        for variant in [
            (np.asarray, {}),
            (sparse.csr_array, {}),
            (np.asarray, {"embedding": EMBEDDING * 4}),
            (
                np.asarray,
                {"augmentation": Augmentation(20, 30, elastic=0.1), "sizes": (600, 301, 5)},
            ),
        ]
    ],
)
def test_any_number_of_threads_gives_the_same_bits(shape, container, front, monkeypatch):
    case = make_case(**shape | front, activation="relu", dtype="float32", density=0.6)
    case = case.with_examples(X=container(case.examples.X))
    alone, pool, calls = case.outcome(CpuEngine(1)), threads.worker_pool(), []
    monkeypatch.setattr(threads, "worker_pool", lambda: calls.append(1) or pool)
    for count in (2, 3, 5):
        assert_identical(alone, case.outcome(CpuEngine(count)))
    assert calls, "the case is too small to use threads"


@pytest.mark.parametrize(
    ("shape", "kind", "transposed", "sharers"),
    [
        ("data-parallel, shared", DataParallel, False, 2),
        ("data-parallel", DataParallel, False, 2),
        ("tensor-parallel", TensorParallel, False, 1),
        ("tensor-parallel, shared", TensorParallel, False, 2),
        ("tensor-parallel, transposed", TensorParallel, True, 1),
        ("in chunks", DataParallel, False, 2),
    ],
)
def test_each_split_agrees_with_the_reference(shape, kind, transposed, sharers, monkeypatch):
    layouts, load = [], Layout.load
    monkeypatch.setattr(Layout, "load", lambda self, sets: layouts.append(self) or load(self, sets))
    make_case(**LARGE[shape], activation="relu").check(CpuEngine(4, TARGETS["avx512 shapes"]))
    found = layouts[-1]
    assert (type(found), 0 in found.transposed, found.listings[0].parts) == (
        kind,
        transposed,
        sharers,
    )


@pytest.mark.parametrize("room", [0, trainer.MOST_PARAMETERS_IN_PLANS])
def test_a_trainer_carries_its_state_from_one_layout_to_another(room, monkeypatch):
    monkeypatch.setattr(trainer, "MOST_PARAMETERS_IN_PLANS", room)
    case, flats = make_case(**LARGE["tensor-parallel"] | {"batch_size": 64, "rows": 80}), []
    for engine in (ReferenceEngine(), CpuEngine(2)):
        state = State.start(case.parameters.copy(), case.config.optimizer)
        each = engine.trainer(state, case.config)
        for rows in (80, 3, 80, 1, 20, 9, 5, 80):
            each.train(case.examples, case.order[:rows], case.rate)
            each.gradient(case.examples, case.order[:7], case.parameters.copy())
        each.store()
        flats.append([array.flat for array in (state.parameters, *state.moments)])
    np.testing.assert_allclose(flats[1], flats[0], rtol=0, atol=1e-9)


def test_the_work_is_done_when_no_worker_can_start(monkeypatch):
    case = make_case(**LARGE["data-parallel, shared"])
    monkeypatch.setattr(threads, "worker_pool", threads.WorkerPool)
    monkeypatch.setattr("threading.Thread.start", Mock(side_effect=RuntimeError))
    assert_identical(case.outcome(CpuEngine(1)), case.outcome(CpuEngine(4)))


def test_many_threads_share_one_predictor():
    case = make_case(**LARGE["data-parallel, shared"])
    predict = CpuEngine(2).predictor(case.parameters, OUTPUTS["softmax"])
    X, pieces = case.examples.X, [slice(i, i + size) for i in range(60) for size in (1, 3, 400)]
    expected = predict(X)
    with ThreadPoolExecutor(6) as pool:
        for piece, found in zip(pieces, pool.map(lambda p: predict(X[p]), pieces), strict=True):
            np.testing.assert_array_equal(found, expected[piece])


def train_anew(activation):
    make_case(**LARGE["data-parallel, shared"], activation=activation).check(CpuEngine(2))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_while_threads_compile_and_train_does_both_too():
    train_anew("tanh")
    with ThreadPoolExecutor(1) as pool:
        # Not the reference engine: a fork during OpenBLAS's threaded product hangs NumPy itself.
        case = make_case(**LARGE["data-parallel, shared"], activation="gudermannian")
        busy = pool.submit(case.outcome, CpuEngine(2))
        child = multiprocessing.get_context("fork").Process(target=train_anew, args=("softsign",))
        child.start()
        child.join(60)
        child.kill()
        busy.result()
    assert child.exitcode == 0


def test_the_autotuner_follows_whichever_way_is_faster_at_the_time():
    autotuner = Autotuner(4, chunks_in_run=500, chunks_in_trial=10)
    for seconds, best in [({1: 3, 4: 1}, 4), ({1: 3, 4: 9}, 1), ({1: 3, 4: 2}, 4)]:
        done = Counter()
        while done.total() < 20_000:
            count, chunks = autotuner.next_run()
            autotuner.note(count, chunks, chunks * seconds[count])
            done[count] += chunks
        assert done[best] > 0.9 * done.total()


@pytest.mark.parametrize("epoch", [3, 1400, 1501, 9001])
def test_the_cost_of_waking_in_a_short_run_does_not_mislead_the_autotuner(epoch):
    autotuner, done = Autotuner(2, chunks_in_run=1500, chunks_in_trial=10), Counter()
    while done.total() < 30_000:
        count, most = autotuner.next_run()
        chunks = min(most, epoch - done.total() % epoch)
        autotuner.note(count, chunks, chunks * 60 if count == 1 else chunks * 35 + 100)
        done[count] += chunks
    assert done[1 if epoch == 3 else 2] > 0.95 * done.total()


def test_a_small_table_does_not_go_back_to_python_for_each_epoch():
    case = make_case((31, 67, 5), rows=400, batch_size=200)
    each = CpuEngine(2).trainer(State.start(case.parameters, case.config.optimizer), case.config)
    assert len(each.train_epochs(case.examples, case.order, iter([0.01] * 9), None)) == 9


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", LARGE)
def test_threads_may_come_and_go_between_any_two_chunks(shape, container, monkeypatch):
    case = make_case(**LARGE[shape], density=0.6)
    case = case.with_examples(X=container(case.examples.X))
    alone, turns = case.outcome(CpuEngine(1)), itertools.count()
    monkeypatch.setattr(Autotuner, "next_run", lambda self: ([1, self.threads][next(turns) % 2], 1))
    assert_identical(alone, case.outcome(CpuEngine(3)))
