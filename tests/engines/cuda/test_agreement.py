"""The GPU engine against the reference engine."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

from ranvier.engines.cuda import CudaEngine, programs, trainer, uploading
from ranvier.engines.cuda.launching import Partition
from ranvier.engines.interface import State
from ranvier.engines.reference import ReferenceEngine
from ranvier.formulas import Activation, Loss, row_sum, sin
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.optimizers import OPTIMIZERS, SGD, Adam, Nesterov
from ranvier.formulas.outputs import OUTPUTS
from tests.engines.cases import AWKWARD, EMBEDDING, make_case

each_type = pytest.mark.parametrize("dtype", ["float32", "float64"])
QUICK = {
    "ones": AWKWARD["ones"],
    "primes": {"sizes": (131, 67, 37), "rows": 61, "batch_size": 47, "dtype": "float32"},
    "embedded": AWKWARD["embedded"] | {"sizes": (None, 9, 3), "rows": 45, "batch_size": 19},
    "augmented": AWKWARD["augmented"] | {"dtype": "float32"},
}


@pytest.mark.parametrize("shape", QUICK)
def test_awkward_shapes(engine, shape):
    make_case(**QUICK[shape]).check(engine)


def test_batches_in_chunks_dropped_and_clipped_over_several_launches(engine, monkeypatch):
    monkeypatch.setattr(programs, "MOST_ROWS", 32)
    monkeypatch.setattr(trainer, "CYCLES_IN_A_LAUNCH", 30_000)
    make_case(rows=151, batch_size=70, dropout=0.25, max_gradient_norm=0.05).check(engine)


def test_a_users_formulas_with_weighted_sparse_rows(engine):
    snake = Activation(lambda z: z * sin(z), lambda z, a: a / z + z * np.cos(z))
    cubic = Loss(
        lambda z, y, k: k * abs(z - y) ** 3 / row_sum(y**2 + 1),
        lambda z, y, k: 3 * k * (z - y) * abs(z - y) / row_sum(y**2 + 1),
        settings={"k": (0.5, 1.0, 2.0)},
    )
    case = make_case((53, 7, 3), snake, cubic, Nesterov(), density=0.05)
    X = sparse.csr_array(case.examples.X)
    X.indices //= 2  # Some entries are now repeated.
    targets = np.broadcast_to(np.linspace(-1, 1, 23)[:, None], (23, 3))
    case.with_examples(X=X, targets=targets, weights=np.arange(23), mean_weight=11.0).check(engine)


def test_hidden_activations_of_rows_of_every_type_and_stride(gpu, monkeypatch):
    monkeypatch.setattr(uploading, "PIECE_BYTES", 400)
    engine = CudaEngine(Partition(gpu, threads=2))
    parameters = make_case((19, 7, 11, 3), "relu").parameters
    ours, expected = (
        each.predictor(parameters, OUTPUTS["identity"], 2) for each in (engine, ReferenceEngine())
    )
    numbers = np.random.default_rng(0).integers(256, size=(9, 19))
    for dtype in ["?", "u1", "i1", "i8", "f2", "f4"]:
        X = numbers.astype(dtype)
        for rows in (X, np.asfortranarray(X), X[::-1, ::-1], X[:1], X[:0], sparse.csr_array(X > 9)):
            np.testing.assert_allclose(ours(rows), expected(rows), atol=1e-11)


@each_type
@pytest.mark.parametrize("ways", [1, 64])
@pytest.mark.parametrize("shape", AWKWARD)
def test_larger_awkward_shapes(real_gpu, shape, ways, dtype):
    make_case(**AWKWARD[shape], dtype=dtype).check(CudaEngine(Partition(real_gpu, ways)))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation(real_engine, name):
    make_case(activation=name, dtype="float32").check(real_engine)


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss(real_engine, name):
    make_case(loss=LOSSES[name], dtype="float32").check(real_engine)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer(real_engine, name):
    make_case(optimizer=OPTIMIZERS[name](), weight_decay=0.3).check(real_engine)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes(real_gpu, seed):
    random = np.random.default_rng(seed)
    sizes = np.exp(random.uniform(0, 7, random.integers(2, 7))).astype(int).tolist()
    batch_size = int(np.exp(random.uniform(0, 8.6)))
    make_case(
        sizes,
        random.choice(["tanh", "silu"]),
        optimizer=[SGD(), Nesterov(), Adam(epsilon=1e-3)][seed % 3],
        rows=int(2.4 * batch_size),
        batch_size=batch_size,
        dtype=["float32", "float64"][seed % 2],
        dropout=random.choice([0, 0.5]),
        biases=random.random() < 0.8,
        embedding=EMBEDDING if seed % 4 == 0 else (),
    ).check(CudaEngine(Partition(real_gpu, int(random.choice([1, 1, 5, 25])))))


def test_float32_products_keep_float32s_accuracy(real_engine):
    """Positive terms, so that any bias in rounding adds up."""
    parameters, random = make_case((4096, 64), dtype="float32").parameters, np.random.default_rng(0)
    parameters.flat[:], X = random.random(len(parameters.flat)), random.random((64, 4096), "f4")
    exact = X.astype(float) @ parameters.weights[0] + parameters.biases[0]
    found = real_engine.predictor(parameters, OUTPUTS["identity"])(X)
    np.testing.assert_allclose(found, exact, rtol=2e-6)


@pytest.mark.parametrize("ways", [1, 25])
def test_long_runs_repeat_to_the_last_bit_side_by_side(real_gpu, ways):
    """A race between blocks would show here."""
    case = make_case(
        (None, 200, 200, 5), embedding=EMBEDDING, rows=30_000, batch_size=100, dtype="float32"
    )

    def train(_):
        state = State.start(case.parameters.copy(), case.config.optimizer)
        training = CudaEngine(Partition(real_gpu, ways)).trainer(state, case.config)
        cost = training.train(case.examples, case.order, 0.001)
        training.store()
        assert np.isfinite(cost).all()
        return cost, state.parameters.flat.tobytes()

    with ThreadPoolExecutor(25) as pool:
        assert len(set(pool.map(train, range(25)))) == 1
