"""Training with bfloat16 products, and the warning where there are none."""

import dataclasses
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from ranvier import MLPClassifier
from ranvier.engines import cpu
from ranvier.engines.codegen.target import Target, generic_target, host_target
from ranvier.engines.codegen.values import concatenate
from ranvier.engines.cpu import CpuEngine
from ranvier.engines.cpu.kernels import bfloat16
from ranvier.engines.interface import PrecisionWarning, State, warn_of_no_bfloat16
from ranvier.engines.reference import ReferenceEngine
from ranvier.engines.reference.backpropagation import backward, forward
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.optimizers import SGD
from tests.engines.cases import AWKWARD, EMBEDDING, LARGE, TARGETS, make_case
from tests.engines.cpu.guard_pages import with_guard_pages


class EmulatedTarget(Target):
    has_fast_bfloat16 = True


def emulated_call(function, result, *operands):
    """The two AVX-512 instructions as Intel's manual defines them, in portable LLVM."""
    if "cvtne2ps2bf16" in function:
        high, low = operands
        word = concatenate([low, high]).view("i32")
        return ((word + 0x7FFF + (word >> 16 & 1)) >> 16).to("i16").view("bfloat").name
    total, a, b = operands
    for half in (lambda pair: pair & 0xFFFF0000, lambda pair: pair << 16):
        total = total + half(a.view("i32")).view("float") * half(b.view("i32")).view("float")
    return total.name


@pytest.fixture
def target(monkeypatch):
    """This processor if it has the instructions. Any other runs the same kernels without them."""
    if host_target().has_fast_bfloat16:
        return host_target()
    monkeypatch.setattr(bfloat16, "call", emulated_call)
    return EmulatedTarget(**vars(TARGETS["avx512 shapes"]))


def trained(case, engine):
    """The change in the parameters after an epoch, and the epoch's loss."""
    state = State.start(case.parameters.copy(), case.config.optimizer)
    trainer = engine.trainer(state, case.config)
    cost = trainer.train(case.examples, case.order, case.rate)
    trainer.store()
    return state.parameters.flat - case.parameters.flat, cost.loss


def in_float32(case):
    return dataclasses.replace(case, config=dataclasses.replace(case.config, bfloat16=False))


def one_step(sizes, rows, **changes):
    """Of plain SGD on the squared error, at a rate that makes the change the summed gradient."""
    problem = {"rows": rows, "batch_size": rows, "rate": float(rows), "alpha": 0, "bfloat16": True}
    loss = LOSSES["squared_error"]
    return make_case(sizes, "relu", loss, SGD(), dtype="float32", **problem | changes)


def rounded(numbers):
    """To bfloat16's eight significant bits, with ties to even."""
    fraction, exponent = np.frexp(np.asarray(numbers, float))
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def test_each_product_rounds_its_operands_and_sums_in_float32(target):
    case = one_step((67, 49, 64), rows=75, biases=False)
    for bias in case.parameters.biases:
        bias[:] = 0
    x, y = case.examples.X, np.eye(64)[case.examples.targets]
    first, second = case.parameters.weights
    hidden = np.maximum(rounded(x) @ rounded(first), 0)
    errors = rounded(hidden) @ rounded(second) - y
    deltas = rounded(errors) @ rounded(second).T * (hidden > 0)
    expected = case.parameters.copy()
    expected.weights[0][:] = -rounded(x).T @ rounded(deltas)
    expected.weights[1][:] = -rounded(hidden).T @ rounded(errors)

    def error(case):
        return np.linalg.norm(trained(case, CpuEngine(1, target))[0] - expected.flat)

    assert error(case) < 1e-4 * np.linalg.norm(expected.flat) < error(in_float32(case))


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    sizes=st.lists(st.integers(1, 300), min_size=2, max_size=4),
    rows=st.integers(1, 400),
    density=st.sampled_from([0.1, 1.0]),
    threads=st.integers(1, 5),
    at_start=st.booleans(),
)
@example(sizes=[1025, 131, 113, 3], rows=1301, density=0.1, threads=2, at_start=False)
@example(sizes=[601, 309, 170, 45], rows=37, density=1.0, threads=4, at_start=False)
def test_small_integers_are_exact_in_any_shape(
    target, monkeypatch, sizes, rows, density, threads, at_start
):
    case, random = one_step(sizes, rows, density=density), np.random.default_rng(1)
    case.examples.X[:] = np.sign(case.examples.X)
    for weights, bias in zip(case.parameters.weights, case.parameters.biases, strict=True):
        few = random.random(weights.shape) < 3 / max(weights.shape)
        weights[:], bias[:] = np.sign(weights) * few, np.sign(bias)
    layers = forward(case.parameters, case.examples.X)
    errors = layers[-1].z - np.eye(sizes[-1])[case.examples.targets]
    operands = [layer.a for layer in layers] + backward(case.parameters, layers, errors)
    assume(max(abs(each).max() for each in operands) <= 256)  # Larger integers are rounded.
    expected, loss = trained(in_float32(case), ReferenceEngine())
    with monkeypatch.context() as patch:
        found = trained(with_guard_pages(case, at_start, patch), CpuEngine(threads, target))
    np.testing.assert_array_equal(np.rint(found[0]), np.rint(expected))
    assert found[1] == loss


@pytest.mark.parametrize("shape", AWKWARD)
def test_awkward_shapes_stay_close_to_float32_and_inside_their_arrays(shape, target, monkeypatch):
    case = make_case(**AWKWARD[shape] | {"optimizer": SGD()}, dtype="float32", bfloat16=True)
    expected, loss = trained(in_float32(case), ReferenceEngine())
    found = trained(with_guard_pages(case, False, monkeypatch), CpuEngine(2, target))
    assert np.linalg.norm(found[0] - expected) <= 0.05 * np.linalg.norm(expected)
    assert found[1] == pytest.approx(loss, rel=0.002)


@pytest.mark.parametrize(
    "shape",
    [
        *LARGE.values(),
        LARGE["data-parallel, shared"] | {"embedding": EMBEDDING * 4},
        {"sizes": (32, 128, 128, 32), "rows": 4000, "batch_size": 40, "rate": 0.001},
        {"sizes": (96, 112, 5), "rows": 4000, "batch_size": 400, "density": 0.1},
    ],
)
def test_any_number_of_threads_gives_the_same_bits(shape, target):
    case = make_case(**shape, activation="relu", dtype="float32", bfloat16=True)
    alone = trained(case, CpuEngine(1, target))
    for threads in (2, 3, 5, 8):
        np.testing.assert_equal(trained(case, CpuEngine(threads, target)), alone)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_estimator_learns_as_well_as_in_float32(target, monkeypatch):
    monkeypatch.setattr(cpu, "CpuEngine", partial(CpuEngine, target=target))
    X, y = load_digits(return_X_y=True)
    short, full = (
        MLPClassifier(precision=precision, max_iter=30, random_state=0).fit(X / 16, y)
        for precision in ("bfloat16", "float32")
    )
    assert short.loss_ != full.loss_
    assert short.loss_ == pytest.approx(full.loss_, rel=0.01)


def assert_warns_once(cause, train):
    warn_of_no_bfloat16.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [train() for _ in range(2)]
    assert [(each.category, cause in str(each.message)) for each in caught] == [
        (PrecisionWarning, True)
    ]
    return results[0]


@pytest.mark.parametrize(
    ("engine", "dtype", "cause"),
    [
        (ReferenceEngine(), "float32", "reference engine"),
        (CpuEngine(), "float64", "float64"),
        (CpuEngine(1, generic_target(host_target().name, host_target().triple)), "float32", "AMD"),
    ],
)
def test_without_bfloat16_it_warns_once_and_trains_in_full_precision(engine, dtype, cause):
    case = make_case((67, 49, 64), rows=75, batch_size=75, dtype=dtype, bfloat16=True)
    found = assert_warns_once(cause, lambda: trained(case, engine))
    np.testing.assert_equal(found, trained(in_float32(case), engine))


def test_a_whole_gradient_warns_and_stays_in_float32(target):
    def gradient(case):
        state, out = State.start(case.parameters, SGD()), case.parameters.copy()
        CpuEngine(1, target).trainer(state, case.config).gradient(case.examples, case.order, out)
        return out.flat

    case = one_step((67, 49, 64), rows=75)
    found = assert_warns_once("L-BFGS", lambda: gradient(case))
    np.testing.assert_array_equal(found, gradient(in_float32(case)))
