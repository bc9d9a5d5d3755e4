"""Code that is compiled for an exact shape gives the general kernels' bits."""

import threading
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse

from ranvier.engines.cpu import CpuEngine
from ranvier.engines.cpu.runtime import binding, jit, specializer
from ranvier.engines.interface import State
from ranvier.formulas import Activation, sqrt
from ranvier.formulas.optimizers import SGD
from ranvier.formulas.outputs import Output
from ranvier.formulas.vocabulary import minimum
from tests.engines.cases import AWKWARD, EMBEDDING, make_case
from tests.engines.cpu.guard_pages import with_guard_pages

SMALL = {
    "narrow": AWKWARD["narrow, clipped"],
    "lazy": AWKWARD["one row at a time"],
    "augmented": AWKWARD["augmented"] | {"dropout": 0.2},
    "embedded": {"sizes": (None, 3), "embedding": EMBEDDING[:2]},
    "data-parallel": {"sizes": (31, 67, 3), "activation": "relu", "rows": 700, "batch_size": 333},
    "tensor-parallel": AWKWARD["transposed bands"],
}


@pytest.fixture
def compile_at_once(monkeypatch):
    def switch_on():
        monkeypatch.setattr(specializer, "SECONDS_PER_KERNEL", 0)
        monkeypatch.setattr(specializer, "threading", Mock(Thread=Immediate))

    class Immediate(threading.Thread):
        start = threading.Thread.run

    return switch_on


def trained(case, threads=2):
    """The results of three epochs, and the kernels that the last one ran for each batch."""
    state = State.start(case.parameters.copy(), case.config.optimizer)
    trainer = CpuEngine(threads).trainer(state, case.config)
    costs = [trainer.train(case.examples, case.order, case.rate) for _ in range(3)]
    trainer.store()
    phases = trainer._holder.program.listings[0].phases
    kernels = {kernel.shape[0].kernel for _, kernels in phases for kernel in kernels}
    return [costs, state.parameters.flat, *(m.flat for m in state.moments)], kernels


@pytest.mark.parametrize("shape", [*SMALL, "sparse"])
def test_the_exact_code_gives_the_same_bits_inside_its_arrays(shape, compile_at_once, monkeypatch):
    case = with_guard_pages(make_case(**SMALL.get(shape, {}), dtype="float32"), False, monkeypatch)
    if shape == "sparse":
        case = case.with_examples(X=sparse.csr_array(case.examples.X))
    expected, general = trained(case)
    compile_at_once()
    found, exact = trained(case)
    assert specializer._run_phase in exact - general
    np.testing.assert_equal(found, expected)


def test_new_seeds_and_hyperparameters_reuse_the_exact_code(compile_at_once):
    first = make_case((5, 3, 2), dropout=0.5)
    other = replace(first, config=replace(first.config, dropout_seed=7, alpha=3.0), rate=0.5)
    expected, _ = trained(other)
    compile_at_once()
    trained(first)
    before = jit.compiled_count()
    np.testing.assert_equal(trained(other)[0], expected)
    assert jit.compiled_count() == before


def test_time_adds_up_over_fits_and_training_goes_on_while_it_compiles(monkeypatch):
    started, may_end = threading.Event(), threading.Event()
    threads = []

    def compile_slowly(shape):
        threads.append(threading.current_thread())
        started.set()
        may_end.wait()
        return binding.compile_for_shape(shape)

    clock = iter(np.arange(1000) / 10)
    monkeypatch.setattr("ranvier.engines.cpu.runtime.program.perf_counter", lambda: next(clock))
    monkeypatch.setattr(specializer, "compile_for_shape", compile_slowly)
    case = make_case((3, 2, 2), optimizer=SGD())
    try:
        expected, _ = trained(case)
        assert not started.is_set()
        for _ in range(6):
            assert specializer._run_phase not in trained(case)[1]
        assert started.wait(30)
    finally:
        may_end.set()
    threads[0].join()
    found, kernels = trained(case)
    assert specializer._run_phase in kernels
    np.testing.assert_equal(found, expected)


def test_a_product_that_is_used_twice_is_rounded_alike_for_both():
    """Fused into the difference alone, it would leave a rounding error under the root."""
    output = Output.of(Activation(lambda z: sqrt(z * z - minimum(z * z, 1e9)), lambda z, a: 0))
    case = make_case(dtype="float32")
    assert not CpuEngine().predictor(case.parameters, output)(case.examples.X).any()
