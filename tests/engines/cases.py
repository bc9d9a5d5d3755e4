"""Small training problems, and all that an engine can say about one."""

import dataclasses
from itertools import pairwise

import numpy as np

from ranvier.engines.codegen.target import host_target, host_targets
from ranvier.engines.interface import Examples, Recipe, State
from ranvier.engines.reference import ReferenceEngine
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.optimizers import Adam
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import Curves, Lookups

# The processor's own instruction sets, and the tile shapes of the others. LLVM splits a vector that
# is too wide for the processor, so their kernels' logic runs anywhere.
TARGETS = {
    "avx512 shapes": dataclasses.replace(host_target(), vector_bytes=64, registers=32),
    "neon shapes": dataclasses.replace(host_target(), vector_bytes=16, registers=32),
    **host_targets(),
}
TOLERANCE = {"float32": 2e-4, "float64": 1e-10}
EMBEDDING = (
    Curves(19, 5, 3, ACTIVATIONS["smoothstep"]),
    Lookups((2, 1, 37), 11),
    Curves(3, 0, 1, ACTIVATIONS["identity"]),
    Curves(1, 2, 4, ACTIVATIONS["gelu"]),
)


@dataclasses.dataclass
class Case:
    parameters: Parameters
    recipe: Recipe
    examples: Examples
    order: np.ndarray
    rate: float

    def with_examples(self, **changes):
        return dataclasses.replace(self, examples=dataclasses.replace(self.examples, **changes))

    def outcome(self, engine):
        state = State.start(self.parameters.copy(), self.recipe.optimizer)
        trainer, X = engine.trainer(state, self.recipe), self.examples.X
        gradient, output = state.parameters.copy(), self.recipe.loss.output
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
    **recipe,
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
        if isinstance(block, Lookups):
            X[:, start : start + block.inputs] = random.integers(
                block.counts, size=(rows, block.inputs)
            )
        start += block.inputs
    examples = Examples(X.astype(dtype), random.integers(sizes[-1], size=rows))
    recipe = Recipe(loss, optimizer, batch_size, alpha, **recipe)
    return Case(parameters, recipe, examples, random.permutation(rows), rate)
