"""Small training problems, and all that an engine can say about one."""

import dataclasses
from itertools import pairwise

import numpy as np

from ranvier.engines.codegen.target import host_target, host_targets
from ranvier.engines.interface import Examples, Multipliers, State, StepConfig
from ranvier.engines.reference import ReferenceEngine
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.augmentation import Augmentation
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.optimizers import Adam, Nesterov
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import CategoricalEmbedding, NumericalEmbedding

# The processor's own instruction sets, and the tile shapes of the others. LLVM splits a vector that
# is too wide for the processor, so their kernels' logic runs anywhere.
TARGETS = {
    "avx512 shapes": dataclasses.replace(host_target(), vector_bytes=64, registers=32),
    "neon shapes": dataclasses.replace(host_target(), vector_bytes=16, registers=32),
    **host_targets(),
}
TOLERANCE = {"float32": 2e-4, "float64": 1e-10}
EMBEDDING = (
    NumericalEmbedding(19, 5, 3, ACTIVATIONS["smoothstep"]),
    CategoricalEmbedding((2, 1, 37), 11),
    NumericalEmbedding(3, 0, 1, ACTIVATIONS["identity"]),
    NumericalEmbedding(1, 2, 4, ACTIVATIONS["gelu"]),
)


@dataclasses.dataclass
class Case:
    parameters: Parameters
    config: StepConfig
    examples: Examples
    order: np.ndarray
    rate: float

    def with_examples(self, **changes):
        return dataclasses.replace(self, examples=dataclasses.replace(self.examples, **changes))

    def outcome(self, engine):
        state = State.start(self.parameters.copy(), self.config.optimizer)
        trainer, X = engine.trainer(state, self.config), self.examples.X
        gradient, output = state.parameters.copy(), self.config.loss.output
        results = {
            "gradient's cost": trainer.gradient(self.examples, self.order, gradient),
            "gradient": gradient.flat,
            "costs": [trainer.train(self.examples, self.order, self.rate) for _ in range(2)],
        }
        trainer.store()
        predict = engine.predictor(state.parameters, output)
        if not state.parameters.network.embedding:
            upstream = self.examples.targets
            results["input gradient"] = engine.input_gradient(state.parameters, output, X, upstream)
        return results | {
            "steps": state.steps,
            "change": state.parameters.flat - self.parameters.flat,
            **{f"moment {i}": moment.flat for i, moment in enumerate(state.moments)},
            "predictions": predict(X),
            "one prediction": predict(X[:1]),
        }

    def check(self, engine):
        """The engine agrees with the reference, relative to each result's largest number."""
        expected, found = self.outcome(ReferenceEngine()), self.outcome(engine)
        for name, value in expected.items():
            assert np.isfinite(value).all(), name
            allowed = TOLERANCE[self.parameters.dtype.name] * max(np.abs(value).max(), 0.01)
            np.testing.assert_allclose(found[name], value, rtol=0, atol=allowed, err_msg=name)


def make_case(
    sizes=(5, 7, 3),
    activation="tanh",
    loss=LOSSES["softmax_log_loss"],
    optimizer=Adam(epsilon=1e-3),  # noqa: B008 (frozen). A tiny epsilon would magnify rounding.
    *,
    rows=23,
    batch_size=10,
    dtype="float64",
    density=1.0,
    dropout=0.0,
    biases=True,
    embedding=(),
    rate=0.02,
    alpha=0.1,
    **config,
):
    random = np.random.default_rng(0)
    shapes = list(pairwise((sum(block.outputs for block in embedding) or sizes[0], *sizes[1:])))
    activation = ACTIVATIONS.get(activation, activation)
    hidden = [Layer(*shape, activation, biases, dropout) for shape in shapes[:-1]]
    network = Network((*hidden, Layer(*shapes[-1], has_bias=biases)), embedding)
    parameters = Parameters(network, dtype, 0.5 * random.normal(size=network.n_parameters))
    for weights, bias in zip(parameters.weights, parameters.biases, strict=True):
        weights[:] = random.normal(size=weights.shape) / np.sqrt(len(weights))
        bias[:] = 0.1 * random.normal(size=bias.shape)
    X = random.normal(size=(rows, network.inputs)) * (
        random.random((rows, network.inputs)) < density
    )
    start = 0
    for block in embedding:
        if isinstance(block, CategoricalEmbedding):
            X[:, start : start + block.inputs] = random.integers(
                block.counts, size=(rows, block.inputs)
            )
        start += block.inputs
    examples = Examples(X.astype(dtype), random.integers(sizes[-1], size=rows))
    config = StepConfig(loss, optimizer, batch_size, alpha, **config)
    return Case(parameters, config, examples, random.permutation(rows), rate)


AWKWARD = {
    "ones": {"sizes": (1, 1, 1), "rows": 1, "loss": LOSSES["squared_error"]},
    "no hidden layer": {"sizes": (17, 2), "biases": False},
    "narrow, clipped": {
        "sizes": (19, 5, 1, 9),
        "activation": "silu",
        "rows": 173,
        "batch_size": 67,
        "max_gradient_norm": 0.05,
    },
    "primes": {"sizes": (131, 67, 29, 37), "rows": 101, "batch_size": 47},
    "skipped zeros": {
        "sizes": (197, 131, 113, 3),
        "activation": "relu",
        "rows": 211,
        "batch_size": 137,
        "density": 0.3,
    },
    "chunks, dropped and clipped": {
        "sizes": (9, 33, 3),
        "rows": 1501,
        "batch_size": 1103,
        "dropout": 0.25,
        "max_gradient_norm": 0.05,
    },
    "slices, some empty": {"sizes": (31, 67, 3), "rows": 1409, "batch_size": 703},
    "embedded": {
        "sizes": (None, 67, 3),
        "embedding": EMBEDDING,
        "rows": 1301,
        "batch_size": 601,
        "rate": np.array([0.01, 0.03, 0.02]),
        "weight_decay": 0.5,
        "multipliers": ((("line", 0), Multipliers(3, 2)), (("weights", 1), Multipliers(0.1, 0))),
    },
    "an empty table, clipped": {"embedding": EMBEDDING[2:], "max_gradient_norm": 0.05},
    "augmented": {"sizes": (77, 9, 3), "augmentation": Augmentation(7, 11, 0.2, 0.3, 0.1, 0.1)},
    "one row at a time": {
        "sizes": (71, 19, 23, 3),
        "optimizer": Nesterov(),
        "batch_size": 1,
        "density": 0.3,
    },
    "transposed bands": {"sizes": (1901, 19, 77), "activation": "relu", "rows": 8, "batch_size": 3},
    "zeros in the deltas": {
        "sizes": (211, 101, 3),
        "activation": "relu",
        "rows": 150,
        "batch_size": 101,
    },
}


LARGE = {
    "data-parallel, shared": {
        "sizes": (97, 203, 111, 5),
        "rows": 500,
        "batch_size": 190,
        "dropout": 0.1,
    },
    "data-parallel": {"sizes": (31, 67, 5), "rows": 1409, "batch_size": 703},
    "tensor-parallel": {"sizes": (601, 509, 70, 5), "rows": 30, "batch_size": 7, "dropout": 0.1},
    "tensor-parallel, shared": {"sizes": (601, 309, 170, 45), "rows": 90, "batch_size": 37},
    "tensor-parallel, transposed": {
        "sizes": (1901, 19, 77),
        "rows": 30,
        "batch_size": 9,
        "max_gradient_norm": 1,
    },
    "in chunks": {"sizes": (61, 203, 5), "rows": 1500, "batch_size": 1200, "max_gradient_norm": 1},
}
