"""Emitted code has no bounds checks: bad input must be refused first, and kernels stay inside."""

import warnings

import numpy as np
import pytest
from scipy import sparse

from ranvier import engines
from ranvier.engines.cpu import CpuEngine
from ranvier.engines.cpu.runtime import jit
from ranvier.engines.interface import NonFiniteInputError, State
from ranvier.engines.reference import ReferenceEngine
from ranvier.formulas.outputs import OUTPUTS
from tests.engines.cases import AWKWARD, EMBEDDING, TARGETS, make_case
from tests.engines.cpu.guard_pages import with_guard_pages


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", AWKWARD)
def test_kernels_stay_inside_their_arrays(shape, target, at_start, monkeypatch):
    case = with_guard_pages(make_case(**AWKWARD[shape], dtype="float32"), at_start, monkeypatch)
    case.check(CpuEngine(2, TARGETS[target]))


def train(case):
    state = State.start(case.parameters, case.config.optimizer)
    CpuEngine().trainer(state, case.config).train(case.examples, case.order, 0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.zeros((23, 4))}, "X has shape"),
        ({"X": np.zeros((23, 5), ">f8")}, "native order"),
        ({"X": np.zeros((23, 5), object)}, "must hold numbers"),
        ({"X": sparse.csc_array((23, 5))}, "CSR"),
        ({"X": sparse.csr_array((23, 6))}, "5 columns"),
        ({"targets": np.zeros((23, 2))}, "target array has shape"),
        ({"targets": np.zeros(22)}, "target array has shape"),
        ({"weights": np.ones(22)}, "weight array has shape"),
    ],
)
def test_misfit_arrays_are_refused(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        train(make_case().with_examples(**changes))


@pytest.mark.parametrize("index", [-1, 23, 1 << 40])
def test_a_row_index_out_of_range_is_never_followed(index):
    case = make_case()
    case.order[5] = index
    with pytest.raises(ValueError, match="out of range"):
        train(case)


@pytest.mark.parametrize("field", ["indices", "indptr"])
@pytest.mark.parametrize("index", [-1, 1 << 30])
def test_a_corrupt_sparse_matrix_is_never_followed(field, index):
    case = make_case()
    X = sparse.csr_array(case.examples.X)
    getattr(X, field)[7] = index
    with pytest.raises(ValueError, match="out of range"):
        train(case.with_examples(X=X))
    with pytest.raises(ValueError, match="out of range"):
        CpuEngine().predictor(case.parameters, OUTPUTS["softmax"])(X)


@pytest.mark.parametrize("engine", [CpuEngine(), ReferenceEngine()])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("width", [3, 21])
def test_predicting_refuses_what_is_not_finite_and_then_carries_on(engine, bad, width):
    predict = engine.predictor(
        make_case((width, 2), dtype="float32").parameters, OUTPUTS["softmax"]
    )
    X = np.ones((9, width))
    expected = predict(X)
    X[-1, -1] = bad
    for rows in (X, X[-1:], sparse.csr_array(X)):
        with pytest.raises(NonFiniteInputError):
            predict(rows)
    X[-1, -1] = 1
    np.testing.assert_array_equal(predict(X), expected)


def test_the_callers_denormals_survive_a_run():
    train(make_case())
    assert np.array([1e-310])[0] / 2 > 0


def test_without_executable_memory_the_reference_engine_runs_with_one_warning(monkeypatch):
    def forbidden():
        raise OSError("executable memory is forbidden")

    monkeypatch.setattr(jit, "check_allowed", forbidden)
    engines._warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        chosen = [engines.choose_engine() for _ in range(3)]
    assert all(isinstance(engine, ReferenceEngine) for engine in chosen)
    assert ["forbidden" in str(warning.message) for warning in caught] == [True]
    with pytest.raises(OSError, match="forbidden"):
        engines.choose_engine("cpu")


def test_an_instruction_set_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("RANVIER_ISA", "sse" if "neon" in TARGETS else "neon")
    with pytest.raises(ValueError, match="RANVIER_ISA"):
        engines.choose_engine()


@pytest.mark.parametrize("engine", [CpuEngine(), ReferenceEngine()])
@pytest.mark.parametrize("code", [-1, 2, 1e30])
def test_a_category_code_out_of_range_is_never_followed(engine, code):
    case = make_case(embedding=EMBEDDING)
    case.examples.X[3, EMBEDDING[0].inputs] = code
    with pytest.raises(ValueError, match="out of range"):
        engine.predictor(case.parameters, OUTPUTS["softmax"])(case.examples.X)


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_sound_weights_train_soundly_after_a_divergence(batch_size):
    case = make_case((403, 30, 3), "relu", rows=64, batch_size=batch_size, dtype="float32")
    costs = []
    for rates in ([], [1e30, 1e30]):
        state = State.start(case.parameters.copy(), case.config.optimizer)
        trainer = CpuEngine(2).trainer(state, case.config)
        for rate in rates:
            trainer.train(case.examples, case.order, rate)
        state.steps = 0
        trainer.load()
        costs.append(trainer.train(case.examples, case.order, 0.01))
    assert costs[0] == costs[1]


def test_a_long_sparse_row_that_is_not_used_changes_no_bit():
    case = make_case((2000, 16, 10), rows=65, batch_size=8, density=0.004, dtype="float32")
    X, costs = case.examples.X, []
    for last in (0, 1):
        X[-1] = last
        state = State.start(case.parameters.copy(), case.config.optimizer)
        examples = case.with_examples(X=sparse.csr_array(X)).examples
        costs.append(CpuEngine().trainer(state, case.config).train(examples, np.arange(64), 0.01))
    assert costs[0] == costs[1]
