"""Every word, activation and NumPy call that can be traced means in an export what it does here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranvier.engines.reference import ReferenceEngine
from ranvier.export.c_writer import c_files
from ranvier.export.network import TracedEnsemble
from ranvier.export.onnx_writer import NATIVE, onnx_file
from ranvier.export.tensor import ROWS, Tensor
from ranvier.export.tracing import Graph
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.expression import Expression, arity
from ranvier.formulas.outputs import OUTPUTS
from ranvier.formulas.vocabulary import OPERATIONS, apply, expm1, log1p, look_up
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import CategoricalEmbedding, NumericalEmbedding

PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SIZES = [0, 1e-20, 1e-6, 0.01, 0.3, 0.999, 1, 2.5, 9, 30, 100, 1e4]
POINTS = np.array([SIZES, np.negative(SIZES)]).T.reshape(-1, 4)


@pytest.fixture(scope="module", params=["onnx", "c"])
def through_export(request, runners, tmp_path_factory):
    def run(formulas, x):
        rows = Tensor("input", (), x.dtype, (ROWS, *x.shape[1:]), "X")
        graph = Graph({rows: "matrix"}, {f"of_{name}": f(rows) for name, f in formulas.items()})
        path = tmp_path_factory.mktemp("graph") / f"graph.{request.param}"
        if request.param == "c":
            header, source = c_files(graph, "graph")
            path.with_suffix(".h").write_text(header)
        path.write_bytes(source.encode() if request.param == "c" else onnx_file(graph))
        return dict(zip(formulas, runners[request.param](path).run(x).values(), strict=True))

    return run


@pytest.fixture(scope="module")
def assert_same(through_export):
    def check(formulas, x, rtol=2e-6, atol=1e-6):
        for name, found in through_export(formulas, x).items():
            with np.errstate(all="ignore"):
                expected = formulas[name](x)
            np.testing.assert_allclose(
                found.reshape(expected.shape), expected, rtol, atol, err_msg=name
            )

    return check


@PRECISIONS
def test_every_word(assert_same, dtype):
    def formula(word):
        return lambda z: 0 * z + apply(word, *[z, 1 - abs(z) * z, 0.25][: arity(word)])

    formulas = {word: Expression.trace(formula(word), 1) for word in OPERATIONS}
    assert_same(formulas, POINTS[:-1].astype(dtype))


@PRECISIONS
def test_every_activation_and_output_out_to_its_extremes(assert_same, dtype):
    assert ACTIVATIONS.keys() < OUTPUTS.keys()
    formulas = {name: output.value for name, output in OUTPUTS.items()}
    rows = Tensor("input", (), dtype, (ROWS, 4))
    assert {formula(rows).dtype for formula in formulas.values()} == {np.dtype(dtype)}
    del formulas["erf"]  # It is one of the words. ONNX Runtime 1.20 loses a NaN in it.
    assert_same(formulas, np.vstack([POINTS, [np.nan] * 4]).astype(dtype))


@pytest.mark.parametrize("name", NATIVE)
def test_onnx_s_own_activations_are_ours(runners, tmp_path, name):
    rows, x = Tensor("input", (), np.float32, (ROWS, 4), "X"), POINTS.astype(np.float32)
    graph = Graph({rows: "matrix"}, {"a": Tensor(name, [rows], rows.dtype, rows.shape)})
    (path := tmp_path / "a.onnx").write_bytes(onnx_file(graph))
    found = runners["onnx"](path).run(x)["a"]
    np.testing.assert_allclose(found, ACTIVATIONS[name].value(x), 2e-6, 1e-6)


@PRECISIONS
def test_small_results_keep_their_digits(assert_same, dtype):
    x = np.array([[1e-30, -1e-12, 3e-7, -2e-3]], dtype)
    assert_same({"expm1": expm1, "log1p": log1p}, x, rtol=1e-6, atol=0)


def test_a_tiny_term_is_not_optimised_away(assert_same):
    formulas = {"a": lambda x: x + 1e-59, "b": lambda x: x - [1e-59], "c": lambda x: 1e-59 - x}
    assert_same(formulas, np.array([[3e-59], [0]]), rtol=0, atol=0)


def test_numpy_calls(assert_same):
    keys, table = np.array([-30, -1, 0, 0, 0.3, 1, 1, 2, 50]), np.arange(20.0).reshape(10, 2)
    formulas = {
        "searchsorted": lambda x: np.searchsorted(keys, x),
        "look_up": lambda x: look_up(table, np.searchsorted(keys, x)),
        "interp": lambda x: np.interp(x, keys, np.cos(np.arange(9))),
        "interp_of_one": lambda x: np.interp(x, keys[:1], keys[1:2]),
        "sort": lambda x: np.sort(np.floor(x).reshape(-1, 2, 2)),
        "stack": lambda x: np.stack([np.sign(x), np.square(x) % 7, np.clip(x, -1, 2)], axis=-1),
        "transpose": lambda x: x.reshape(-1, 2, 2).transpose(0, 2, 1)[..., ::-1],
        "index": lambda x: x[:, None, [3, 0, 0]] * x[:, :2, None] + x[:, -1, None, None],
        "reductions": lambda x: np.hstack([x.argmax(1)[:, None], (~(x > 0)).sum(1, keepdims=True)]),
        "middle_axis": lambda x: x.reshape(-1, 2, 2).max(1),
        "product": lambda x: x @ np.cos(np.arange(4 * 70)).reshape(4, 70) @ np.ones(70),
    }
    assert_same(formulas, POINTS, rtol=1e-12, atol=1e-9)


def test_a_call_that_cannot_be_traced_is_named():
    with pytest.raises(TypeError, match=r"numpy\.cumsum cannot be exported"):
        np.cumsum(Tensor("input", (), float, (ROWS, 4)))


ANY_ACTIVATION = st.sampled_from(list(ACTIVATIONS.values()))
BLOCK = st.builds(
    NumericalEmbedding, st.integers(1, 4), st.integers(0, 3), st.integers(1, 3), ANY_ACTIVATION
)
BLOCK |= st.builds(
    CategoricalEmbedding,
    st.lists(st.integers(1, 5), min_size=1, max_size=3).map(tuple),
    st.integers(1, 3),
)


@settings(max_examples=10)
@given(
    st.lists(BLOCK, min_size=1, max_size=3), ANY_ACTIVATION, st.integers(1, 6), st.integers(1, 3)
)
def test_any_embedding_agrees_with_the_reference_engine(
    through_export, blocks, activation, rows, n
):
    random = np.random.default_rng(0)
    layers = Layer(sum(block.outputs for block in blocks), 5, activation), Layer(5, 2)
    network = Network(layers, tuple(blocks))
    flats, weights = random.normal(0, 0.5, (n, network.n_parameters)), random.uniform(0.1, 0.5, n)
    members = tuple(Parameters(network, np.float32, flat) for flat in flats)
    columns = [
        random.integers(block.counts, size=(rows, block.inputs))
        if isinstance(block, CategoricalEmbedding)
        else random.normal(size=(rows, block.inputs))
        for block in blocks
    ]
    x = np.hstack(columns).astype(np.float32)
    each = [ReferenceEngine().predictor(member, OUTPUTS["identity"])(x) for member in members]
    found = through_export({"logits": TracedEnsemble(members, tuple(weights)).logits}, x)["logits"]
    np.testing.assert_allclose(found, np.tensordot(weights, each, 1), atol=1e-5)


def test_a_steep_curve_keeps_its_digits(through_export):
    network = Network((Layer(1, 1),), (NumericalEmbedding(1, 1, 1, ACTIVATIONS["tanh"]),))
    parameters = Parameters(network, np.float32)
    for name, value in {"weights": 1, "mix": 1, "gain": 15_000, "offset": -10_500}.items():
        parameters.arrays[name, 0][:] = value
    x = np.float32(0.7 + 1e-5 * POINTS[:3].reshape(-1, 1))
    found = through_export({"z": TracedEnsemble((parameters,)).logits}, x)["z"]
    expected = np.tanh(15_000 * x.astype(float) - 10_500)
    np.testing.assert_allclose(found.ravel(), expected.ravel(), atol=1e-6)
