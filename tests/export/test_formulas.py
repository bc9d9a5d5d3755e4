"""Every word, activation and output means in ONNX Runtime what it means in NumPy."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranvier.engines.reference import ReferenceEngine
from ranvier.export.network import logits_of
from ranvier.export.onnx_writer import onnx_file
from ranvier.export.tensor import ROWS, Tensor
from ranvier.export.tracing import Graph
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.expression import Expression, arity
from ranvier.formulas.outputs import OUTPUTS
from ranvier.formulas.vocabulary import OPERATIONS, apply, expm1, log1p
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import Curves, Lookups

PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SIZES = [0, 1e-20, 1e-6, 0.01, 0.3, 0.999, 1, 2.5, 9, 30, 100, 1e4]
POINTS = np.array([SIZES, np.negative(SIZES)]).T.reshape(-1, 4)


def through_onnx(formula, x, width):
    rows = Tensor("input", (), x.dtype, (ROWS, *x.shape[1:]), "x")
    file = onnx_file(Graph({rows: "matrix"}, {"y": formula(rows)}))
    return onnxruntime.InferenceSession(file).run(None, {"x": x})[0]


def assert_same(expression, x):
    with np.errstate(all="ignore"):
        expected = expression(x)
    found = through_onnx(expression, x, x.shape[1])
    assert found.dtype == x.dtype
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-6)


@PRECISIONS
@pytest.mark.parametrize("word", OPERATIONS)
def test_every_word(word, dtype):
    def formula(z):
        return 0 * z + apply(word, *[z, 1 - abs(z) * z, 0.25][: arity(word)])

    assert_same(Expression.trace(formula, 1), POINTS[:-1].astype(dtype))


@PRECISIONS
@pytest.mark.parametrize("name", OUTPUTS)
def test_every_activation_and_output_out_to_its_extremes(name, dtype):
    assert ACTIVATIONS.keys() < OUTPUTS.keys()
    assert_same(OUTPUTS[name].value, POINTS.astype(dtype))


@PRECISIONS
@pytest.mark.parametrize("word", [expm1, log1p])
def test_small_results_keep_their_digits(word, dtype):
    x = np.array([[1e-30, -1e-12, 3e-7, -2e-3]], dtype)
    np.testing.assert_allclose(through_onnx(word, x, 4), word(x), rtol=1e-6)


ANY_ACTIVATION = st.sampled_from(list(ACTIVATIONS.values()))
BLOCK = st.builds(Curves, st.integers(1, 4), st.integers(0, 3), st.integers(1, 3), ANY_ACTIVATION)
BLOCK |= st.builds(
    Lookups, st.lists(st.integers(1, 5), min_size=1, max_size=3).map(tuple), st.integers(1, 3)
)


@settings(max_examples=40)
@given(st.lists(BLOCK, min_size=1, max_size=3), ANY_ACTIVATION, st.integers(1, 6))
def test_any_embedding_agrees_with_the_reference_engine(blocks, activation, rows):
    random = np.random.default_rng(0)
    layers = Layer(sum(block.outputs for block in blocks), 5, activation), Layer(5, 2)
    network = Network(layers, tuple(blocks))
    parameters = Parameters(network, np.float32, random.normal(0, 0.5, network.n_parameters))
    columns = [
        random.integers(block.counts, size=(rows, block.inputs))
        if isinstance(block, Lookups)
        else random.normal(size=(rows, block.inputs))
        for block in blocks
    ]
    x = np.hstack(columns).astype(np.float32)
    expected = ReferenceEngine().predictor(parameters, OUTPUTS["identity"])(x)
    found = through_onnx(lambda value: logits_of([parameters], value), x, 2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_steep_curve_keeps_its_digits():
    network = Network((Layer(1, 1),), (Curves(1, 1, 1, ACTIVATIONS["tanh"]),))
    parameters, x = (
        Parameters(network, np.float32),
        np.float32(0.7 + 1e-5 * POINTS[:3].reshape(-1, 1)),
    )
    for name, value in {"weights": 1, "mix": 1, "gain": 15_000, "offset": -10_500}.items():
        parameters.arrays[name, 0][:] = value
    found = through_onnx(lambda value: logits_of([parameters], value), x, 1)
    np.testing.assert_allclose(found, np.tanh(15_000 * x.astype(float) - 10_500), atol=1e-6)


@pytest.mark.parametrize(
    "formula", [lambda x: x + 1e-59, lambda x: x - [1e-59], lambda x: 1e-59 - x]
)
def test_a_tiny_term_is_not_optimised_away(formula):
    x = np.array([[3e-59], [0]])
    assert np.array_equal(through_onnx(formula, x, 1), formula(x))
