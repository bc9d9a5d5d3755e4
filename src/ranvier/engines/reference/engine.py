"""Gradient descent around `backpropagation`: batches, the penalty, dropout and the update."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ranvier.engines.interface import (
    Array,
    Cost,
    Examples,
    NonFiniteInputError,
    Order,
    Predictor,
    Rows,
    State,
    StepConfig,
    one_by_one,
    warn_of_no_bfloat16,
)
from ranvier.engines.reference.backpropagation import backward, forward, gradient
from ranvier.engines.reference.embedding import embed, embedding_gradient
from ranvier.formulas import augmentation, dropout
from ranvier.formulas.optimizers import clipping_factor
from ranvier.formulas.outputs import Output
from ranvier.network import Parameters


@dataclass
class ReferenceTrainer:
    state: State
    config: StepConfig

    def load(self) -> None:
        """Nothing to do: this trainer works on the state itself."""

    store = store_values = load

    @np.errstate(all="ignore")  # Divergence shows in the cost, where the caller looks for it.
    def train(self, examples: Examples, order: Order, learning_rate: float | Array) -> Cost:
        loss = penalty = 0.0
        starts = range(0, len(order), self.config.batch_size)
        for start, step_rate in zip(
            starts, np.broadcast_to(learning_rate, len(starts)), strict=True
        ):
            batch = order[start : start + self.config.batch_size]
            cost, g = self._evaluate(examples, batch, noisy=True)
            self._update(g, float(step_rate))
            loss, penalty = loss + cost.loss, penalty + cost.penalty
        return Cost(loss, penalty)

    @np.errstate(all="ignore")
    def gradient(self, examples: Examples, order: Order, out: Parameters) -> Cost:
        cost, g = self._evaluate(examples, order, noisy=False)
        out.flat[:] = g.flat
        return cost

    def _evaluate(self, examples: Examples, batch: Order, noisy: bool) -> tuple[Cost, Parameters]:
        parameters, loss, alpha = self.state.parameters, self.config.loss, self.config.alpha
        dtype = parameters.dtype
        y = _as_columns(examples.targets[batch], parameters)
        weight = 1.0 if examples.weights is None else examples.weights[batch, None].astype(dtype)
        settings = [np.asarray(setting, dtype) for _, setting in loss.settings]

        x = examples.X[batch].astype(dtype)
        if noisy and self.config.augmentation:
            x = self._augmented(x, self.config.augmentation)
        kept = self._dropout_factors(len(batch)) if noisy else []
        visits = forward(parameters, embed(parameters, x), kept)
        z = visits[-1].z
        delta = weight * loss.slope(z, y, *settings)
        deltas = backward(parameters, visits, delta)
        g = gradient(parameters, visits, deltas)
        if parameters.network.embedding:
            embedding_gradient(parameters, x, deltas[0] @ parameters.weights[0].T, g)

        for weights, weights_gradient in zip(parameters.weights, g.weights, strict=True):
            weights_gradient += alpha * weights
        g.flat /= len(batch) * examples.mean_weight
        summed_loss = float(np.sum(weight * loss.value(z, y, *settings)))
        penalty = alpha / 2 * sum(float(np.sum(w * w)) for w in parameters.weights)
        return Cost(summed_loss / examples.mean_weight, penalty / examples.mean_weight), g

    def _update(self, g: Parameters, learning_rate: float) -> None:
        state, config = self.state, self.config
        if config.max_gradient_norm is not None:
            g.flat *= clipping_factor(np.sum(g.flat**2), config.max_gradient_norm)
        state.steps += 1
        size = float(config.optimizer.step_size(learning_rate, state.steps))
        change, moments = config.optimizer.change(g.flat, [m.flat for m in state.moments], size)
        changes = Parameters(g.network, g.dtype, change)
        for key, array in state.parameters.arrays.items():
            array *= (
                1 - learning_rate * config.weight_decay * config.multipliers_of(key).weight_decay
            )
            array += config.multipliers_of(key).learning_rate * changes.arrays[key]
        for old, new in zip(state.moments, moments, strict=True):
            old.flat[:] = new

    def _dropout_factors(self, rows: int) -> list[Array | float]:
        """0 for a dropped unit. The others grow to make up for it, so predicting needs none."""
        factors: list[Array | float] = []
        for i, layer in enumerate(self.state.parameters.network.layers):
            if not layer.dropout:
                factors.append(1.0)
                continue
            kept = self._draws(i, rows, layer.outputs) >= int(layer.dropout * dropout.DRAWS)
            factors.append((kept / (1 - layer.dropout)).astype(self.state.parameters.dtype))
        return factors

    def _augmented(self, images: Array, warps: augmentation.Augmentation) -> Array:
        draws = self._draws(augmentation.STREAM, len(images), len(warps.fields))
        places = warps.places + augmentation.coefficient(draws) @ warps.fields
        augmented: Array = augmentation.resample(
            lambda index: np.take_along_axis(images, index.astype(int), axis=1),
            np.floor,
            *np.hsplit(places, 2),
            height=warps.height,
            width=warps.width,
        )
        return augmented.astype(images.dtype)

    def _draws(self, stream: int, rows: int, columns: int) -> Array:
        seed, step = np.array([[self.config.dropout_seed], [self.state.steps]]).astype(np.uint32)
        keys = dropout.row_key(seed, step, stream, np.arange(rows, dtype=np.uint32)[:, None])
        draws: Array = dropout.draw(keys, np.arange(columns, dtype=np.uint32))
        return draws


class ReferenceEngine:
    work_in_a_moment = 10**8
    ensemble_predictor = one_by_one

    def trainer(self, state: State, config: StepConfig) -> ReferenceTrainer:
        if config.bfloat16:
            warn_of_no_bfloat16("the reference engine has no such arithmetic")
        return ReferenceTrainer(state, config)

    def predictor(
        self, parameters: Parameters, output: Output, depth: int | None = None
    ) -> Predictor:
        @np.errstate(all="ignore")
        def predict(X: Rows) -> Array:
            visits = forward(parameters, embed(parameters, _finite(X, parameters)))
            prediction: Array = output.value(visits[:depth][-1].a)
            return prediction

        return predict

    @np.errstate(all="ignore")
    def input_gradient(
        self, parameters: Parameters, output: Output, X: Rows, upstream: Array
    ) -> Array:
        visits = forward(parameters, _finite(X, parameters))
        delta = output.backward(visits[-1].z, _as_columns(upstream, parameters))
        by_input: Array = backward(parameters, visits, delta)[0] @ parameters.weights[0].T
        return by_input


def _as_columns(targets: Array, parameters: Parameters) -> Array:
    if targets.ndim == 1:
        targets = targets[:, None] == np.arange(parameters.network.outputs)
    return targets.astype(parameters.dtype)


def _finite(X: Rows, parameters: Parameters) -> Rows:
    X = X.astype(parameters.dtype, copy=False)
    if not np.isfinite(X if isinstance(X, np.ndarray) else X.data).all():
        raise NonFiniteInputError
    return X
