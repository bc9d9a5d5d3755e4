"""The CPU engine against the reference engine."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from ranvier.engines.cpu import CpuEngine
from ranvier.engines.cpu.fast_paths import narrow
from ranvier.engines.cpu.runtime import jit
from ranvier.engines.reference import ReferenceEngine
from ranvier.formulas import Activation, Loss, row_sum, sin
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.losses import LOSSES, squared_error
from ranvier.formulas.optimizers import OPTIMIZERS, SGD, Adam, Momentum, Nesterov
from ranvier.formulas.outputs import OUTPUTS
from tests.engines.cases import AWKWARD, EMBEDDING, TARGETS, make_case

each_type = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.fixture(params=["float32", "float64", "narrow"])
def small_case(request, monkeypatch):
    """A network this small would always be on the narrow path."""
    if request.param == "narrow":
        return partial(make_case, dtype="float32")
    monkeypatch.setattr(narrow, "MOST_WEIGHTS", 0)
    return partial(make_case, dtype=request.param)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation(name, small_case):
    small_case(activation=name).check(CpuEngine())


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss(name, small_case):
    small_case(loss=LOSSES[name]).check(CpuEngine())


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_along_a_long_row(name):
    make_case((5, 7, 37), loss=LOSSES[name], batch_size=2).check(CpuEngine())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer(name, small_case):
    small_case(optimizer=OPTIMIZERS[name](), weight_decay=0.3).check(CpuEngine())


@pytest.mark.parametrize("output", ["logistic", "softmax"])
def test_squared_error_after_an_output_function(output):
    make_case(loss=squared_error(OUTPUTS[output])).check(CpuEngine())


def test_settings_for_each_output_with_weighted_rows(small_case):
    case = small_case(loss=LOSSES["quantile"].with_settings(level=(0.1, 0.5, 0.8)))
    targets = np.broadcast_to(np.linspace(-1, 1, 23)[:, None], (23, 3))
    case.with_examples(targets=targets, weights=np.arange(23), mean_weight=11.0).check(CpuEngine())


def test_a_users_formulas_whose_slope_is_undefined_on_the_padding(small_case):
    snake = Activation(lambda z: z * sin(z), lambda z, a: a / z + z * np.cos(z))
    cubic = Loss(
        lambda z, y: abs(z - y) ** 3 / row_sum(y**2 + 1),
        lambda z, y: 3 * (z - y) * abs(z - y) / row_sum(y**2 + 1),
    )
    small_case(activation=snake, loss=cubic).check(CpuEngine())


@each_type
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", AWKWARD)
def test_awkward_shapes_on_every_instruction_set(shape, target, dtype):
    make_case(**AWKWARD[shape], dtype=dtype).check(CpuEngine(2, TARGETS[target]))


@pytest.mark.parametrize(
    ("optimizer", "alpha", "rate"),
    [
        (SGD(), 0.0, 0.02),
        (SGD(), 5.0, 0.02),  # The running scale is folded in several times.
        (Momentum(0.5), 0.01, 0.01),
        (Nesterov(0.9), 0.0, 0.002),
        (Nesterov(0.9), 5.0, 0.002),  # Oscillates, so there are no real modes.
        (Momentum(1.0), 0.0, 1e-5),  # The two modes coincide.
    ],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_lazy_updates_at_batch_size_one(optimizer, alpha, rate, container):
    case = make_case(
        (40, 9, 3), optimizer=optimizer, rows=700, batch_size=1, density=0.2, alpha=alpha, rate=rate
    )
    weights = np.linspace(0.5, 2, 700)
    case = case.with_examples(X=container(case.examples.X), weights=weights, mean_weight=1.25)
    case.check(CpuEngine())


@pytest.mark.parametrize("batch_size", [1, 10, 600])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_rows_with_empty_rows_and_repeated_entries(batch_size, index_type):
    case = make_case((53, 21, 3), optimizer=SGD(), rows=601, batch_size=batch_size, density=0.05)
    X = sparse.csr_array(case.examples.X)
    X.indices, X.indptr = (X.indices // 2).astype(index_type), X.indptr.astype(index_type)
    X.has_canonical_format = False
    case.with_examples(X=X).check(CpuEngine(2))


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4"])
def test_rows_of_every_type_are_read_exactly(dtype):
    if dtype == "f2":
        every = np.arange(1 << 16, dtype="u2").view("f2")
        numbers = every[np.isfinite(every)]
    elif np.dtype(dtype).kind in "iu":
        numbers = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 77], dtype)
    else:
        numbers = np.array([0, 1, -2.5], dtype)
    X = np.resize(numbers, (max(3, len(numbers) // 19 + 1), 19))
    parameters = make_case((19, 19)).parameters
    parameters.weights[0][:], parameters.biases[0][:] = np.eye(19), 0
    predict = CpuEngine().predictor(parameters, OUTPUTS["identity"])
    for rows in (X, np.asfortranarray(X), X[::-1, ::-1], X[:1]):
        np.testing.assert_array_equal(predict(rows), rows.astype(float))


def test_hidden_activations():
    case = make_case((5, 7, 11, 3), "relu")
    ours, expected = (
        engine.predictor(case.parameters, OUTPUTS["identity"], 2)(case.examples.X)
        for engine in (CpuEngine(), ReferenceEngine())
    )
    assert ours.shape == (23, 11)
    np.testing.assert_allclose(ours, expected)


def test_an_ensemble_gives_each_members_logits():
    shapes = [((None, 17, 3), "selu"), ((None, 64, 40, 3), "relu"), ((None, 3), "tanh")]
    cases = [make_case(*shape, embedding=EMBEDDING, dtype="float32") for shape in shapes]
    members, X = [case.parameters for case in cases], cases[0].examples.X
    ours = CpuEngine().ensemble_predictor(members)
    np.testing.assert_allclose(ours(X), ReferenceEngine().ensemble_predictor(members)(X), atol=1e-4)
    np.testing.assert_array_equal(np.hstack([ours(X[i : i + 1]) for i in range(len(X))]), ours(X))
    for column, bad, message in ((0, np.nan, "NaN"), (19, 99, "out of range")):
        with pytest.raises(ValueError, match=message):
            ours(np.where(np.arange(X.shape[1]) == column, bad, X[:1]))
    np.testing.assert_array_equal(ours(X[:1]), ours(X)[:, :1])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(1, 150), min_size=2, max_size=5),
    rows=st.integers(1, 120),
    batch_size=st.integers(1, 130),
    activation=st.sampled_from(["relu", "tanh", "silu"]),
    optimizer=st.sampled_from([SGD(), Nesterov(), Adam(epsilon=1e-3)]),
    density=st.sampled_from([0.1, 1.0]),
    dropout=st.sampled_from([0.0, 0.5]),
    biases=st.booleans(),
    threads=st.integers(1, 3),
)
def test_any_shape(threads, **problem):
    make_case(**problem, rate=0.001).check(CpuEngine(threads))


def test_new_hyperparameters_compile_nothing():
    smoothed = LOSSES["softmax_log_loss"].with_settings(smoothing=0.1, chance=1 / 3)
    make_case(dropout=0.1).check(CpuEngine())
    before = jit.compiled_count()
    case = make_case(loss=smoothed, optimizer=Adam(0.5, 0.9, 0.1), alpha=2, rate=0.1, dropout=0.4)
    case.check(CpuEngine())
    assert jit.compiled_count() == before
