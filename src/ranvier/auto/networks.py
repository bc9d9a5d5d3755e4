"""From a config to a network, its first values, and the way to train it."""

from __future__ import annotations

from itertools import groupby, pairwise

import numpy as np

from ranvier.auto.configurations import MemberConfig
from ranvier.auto.members import Start
from ranvier.auto.problem import Problem
from ranvier.auto.selection import chosen_inputs, kinds_of
from ranvier.engines.interface import Array, Multipliers, Order, Rows, StepConfig
from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.features.encoders import MatrixInputs
from ranvier.features.schema import UNKNOWN
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.augmentation import Augmentation
from ranvier.formulas.optimizers import Adam
from ranvier.formulas.schedules import SHAPES
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import Block, CategoricalEmbedding, NumericalEmbedding, tables_of
from ranvier.network.layers import Key

RAMP = ACTIVATIONS["smoothstep"]
BIAS_LR_SCALE, LEVEL_SIZE = 0.1, 2
START_SPREAD = 0.5
"""The deviation of the first values of lines, and of categories' vectors."""


def network_of(config: MemberConfig, problem: Problem, columns: Array | None) -> Network:
    inputs = problem.inputs
    embedding = _embedding(config, inputs, columns) if isinstance(inputs, EmbeddedInputs) else ()
    widths = [sum(block.outputs for block in embedding) or inputs.width]
    widths += config.widths or [config.width] * config.depth
    activation = ACTIVATIONS[config.activation]
    hidden = [Layer(*pair, activation, dropout=config.dropout) for pair in pairwise(widths)]
    return Network((*hidden, Layer(widths[-1], problem.target.outputs)), embedding)


def work_of(config: MemberConfig, problem: Problem) -> float:
    """About in proportion to the time that a member takes."""
    columns = np.arange(min(problem.inputs.width, config.most_inputs))
    return network_of(config, problem, columns).n_parameters * config.epochs


def start_of(
    config: MemberConfig, problem: Problem, rows: Order, random: np.random.Generator
) -> Start:
    """For a member that will train on `rows`."""
    columns = chosen_inputs(problem, rows, config.most_inputs, bool(config.level_lr_scale))
    parameters = Parameters(network_of(config, problem, columns), np.float32)
    multipliers = _start_layers(config, problem, rows, parameters, random)
    multipliers |= _start_embedding(config, problem, rows, columns, parameters, random)
    batches = -(-len(rows) // config.batch_size)
    step_config = StepConfig(
        problem.training_loss(config.label_smoothing),
        Adam(0.9, config.beta_2),
        batch_size=-(-len(rows) // batches),  # Evened out, so that the last is not tiny.
        weight_decay=config.weight_decay,
        dropout_seed=int(random.integers(2**31 - 1)),
        augmentation=_augmentation(problem),
        multipliers=tuple(multipliers.items()),
    )
    return Start(
        parameters,
        columns,
        step_config,
        config.learning_rate,
        SHAPES[config.schedule],
        config.epochs,
        config.patience,
        config.ema_decay,
        logit_scales=_logit_scales(config, problem),
    )


def _logit_scales(config: MemberConfig, problem: Problem) -> tuple[float, ...]:
    """Networks tend to be too sure of themselves, and with smoothed labels not sure enough."""
    if problem.regresses:
        return (1.0,)
    return (0.7, 1.0, 1.4, 2.0) if config.label_smoothing else (0.5, 0.7, 1.0)


def _embedding(
    config: MemberConfig, inputs: EmbeddedInputs, columns: Array | None
) -> tuple[Block, ...]:
    blocks: list[Block] = []
    curved, plain, categories, levels = kinds_of(inputs, columns)
    if len(curved):
        size = max(1, min(config.curve_size, config.most_curves // len(curved)))
        blocks.append(NumericalEmbedding(len(curved), config.curve_units, size, RAMP))
    if len(plain):
        blocks.append(NumericalEmbedding(len(plain), 0, 1, ACTIVATIONS["identity"]))
    for size, counts in groupby((inputs.code_counts[i] for i in categories), _vector_size):
        blocks.append(CategoricalEmbedding(tuple(counts), size))
    if len(levels):
        blocks.append(
            CategoricalEmbedding(tuple(inputs.code_counts[i] for i in levels), LEVEL_SIZE)
        )
    return tuple(blocks)


def _vector_size(codes: int) -> int:
    return 1 if codes <= 3 else 4 if codes <= 9 else 8


def _start_layers(
    config: MemberConfig,
    problem: Problem,
    rows: Order,
    parameters: Parameters,
    random: np.random.Generator,
) -> dict[Key, Multipliers]:
    multipliers = {}
    for i, (weights, bias) in enumerate(zip(parameters.weights, parameters.biases, strict=True)):
        is_last, scale = i == config.depth, len(weights) ** -0.5
        if i == 0 and not isinstance(problem.inputs, EmbeddedInputs):
            scale /= _input_size(problem.X[: problem.n_rows : problem.n_rows // 250 + 1])
        spread = 0.3 if is_last else config.weight_spread
        if i == 0 and isinstance(problem.inputs, MatrixInputs):
            spread = 0.0 if is_last else 0.1  # The rarest inputs would keep their noise.
        weights[:] = random.normal(0, scale * spread, weights.shape)
        bias[:] = problem.prior(rows) if is_last else random.normal(0, 0.3, bias.shape)
        multipliers["weights", i] = Multipliers(scale, 1)
        multipliers["bias", i] = Multipliers(BIAS_LR_SCALE, 0)
    return multipliers


def _input_size(X: Rows) -> float:
    """Pixels are not scaled, which would copy them all. The first layer's weights are instead."""
    values = X if isinstance(X, np.ndarray) else X.data
    return float(np.sqrt(np.square(values, dtype=np.float64).sum() / np.prod(X.shape))) or 1.0


def _start_embedding(
    config: MemberConfig,
    problem: Problem,
    rows: Order,
    columns: Array | None,
    parameters: Parameters,
    random: np.random.Generator,
) -> dict[Key, Multipliers]:
    if not isinstance(problem.inputs, EmbeddedInputs):
        return {}
    multipliers, first, kinds = {}, 0, kinds_of(problem.inputs, columns)
    for i, block in enumerate(parameters.network.embedding):
        tables = tables_of(block, i, parameters.arrays)
        own = np.concatenate(kinds)[first : first + block.inputs]
        if isinstance(block, NumericalEmbedding):
            _start_curves(config, problem, block, own, tables, random)
            multipliers["line", i] = Multipliers(config.line_lr_scale, 1)
            multipliers["mix", i] = Multipliers(config.mix_lr_scale, 1)
            multipliers["gain", i] = multipliers["offset", i] = Multipliers(config.gain_lr_scale, 0)
        elif own[0] in kinds.levels:
            multipliers["vectors", i] = Multipliers(config.level_lr_scale, 1)  # They start at zero.
        else:
            codes = problem.X[np.ix_(rows, own)].astype(np.intp)
            # A category that this member never sees stays at zero, as the unknown one starts.
            seen = np.unique((codes + block.starts[:-1])[codes != UNKNOWN])
            tables["vectors"][seen] = random.normal(0, START_SPREAD, (len(seen), block.size))
            multipliers["vectors", i] = Multipliers(config.vector_lr_scale, 1)
        first += block.inputs
    return multipliers


def _start_curves(
    config: MemberConfig,
    problem: Problem,
    block: NumericalEmbedding,
    columns: Array,
    tables: dict[str, Array],
    random: np.random.Generator,
) -> None:
    line, mix, gain, offset = (tables[name] for name in ("line", "mix", "gain", "offset"))
    line[0], line[1:] = 1, random.normal(0, START_SPREAD, line[1:].shape)
    if not block.units:
        return
    line[0] -= config.rank_start
    mix[:] = random.normal(0, config.curve_spread / block.units**0.5, mix.shape)
    mix[:: block.size] += config.rank_start * 1.3 / block.units
    # The ramps are spread evenly over the column's ranks, shifted by chance so that members differ.
    ranks = np.linspace(0, block.units, problem.quantiles.shape[1])
    for column, values in enumerate(problem.quantiles[columns]):
        middles = np.arange(block.units) + random.uniform(0.1, 0.9)
        low = np.interp(middles - config.ramp_width, ranks, values)
        high = np.interp(middles + config.ramp_width, ranks, values)
        gain[:, column] = 2 / np.maximum(high - low, 1e-4)
        offset[:, column] = -(high + low) / 2 * gain[:, column]


def _augmentation(problem: Problem) -> Augmentation | None:
    if not problem.augment:
        return None
    assert isinstance(problem.inputs, ImageInputs)
    height, width = problem.inputs.shape[:2]
    return Augmentation(height, width, shift=0.04, rotation=0.18, stretch=0.11, elastic=0.045)
