"""From a design to a network, its first values, and the way to train it."""

from __future__ import annotations

from itertools import groupby, pairwise

import numpy as np

from ranvier.auto.design import Design
from ranvier.auto.members import Start
from ranvier.auto.problem import Problem
from ranvier.engines.interface import Array, Order, Pace, Recipe
from ranvier.features import EmbeddedInputs, ImageInputs
from ranvier.features.schema import UNKNOWN
from ranvier.formulas import Activation, Loss, cos, sin
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.distortion import Distortion
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.optimizers import Adam
from ranvier.formulas.schedules import SHAPES
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import Block, Curves, Lookups, tables_of
from ranvier.network.layers import Key

CURVES = {"ramp": ACTIVATIONS["smoothstep"], "wave": Activation(cos, lambda z, a: -sin(z), "cos")}
BIAS_PACE, WAVE_START, LEVEL_SIZE = 0.1, 0.15, 2
START_SPREAD = 0.5
"""The deviation of the first values of lines, and of categories' vectors."""


def network_of(design: Design, problem: Problem) -> Network:
    inputs = problem.inputs
    embedding = _embedding(design, inputs) if isinstance(inputs, EmbeddedInputs) else ()
    widths = [sum(block.outputs for block in embedding) or inputs.width]
    widths += [design.width] * design.depth
    activation = ACTIVATIONS[design.activation]
    hidden = [Layer(*pair, activation, dropout=design.dropout) for pair in pairwise(widths)]
    return Network((*hidden, Layer(widths[-1], problem.target.outputs)), embedding)


def work_of(design: Design, problem: Problem) -> float:
    """About in proportion to the time that a member takes."""
    return network_of(design, problem).n_parameters * design.epochs


def start_of(design: Design, problem: Problem, rows: Order, random: np.random.Generator) -> Start:
    """For a member that will train on `rows`."""
    parameters = Parameters(network_of(design, problem), np.float32)
    paces = _start_layers(design, problem, rows, parameters, random)
    paces |= _start_embedding(design, problem, rows, parameters, random)
    batches = -(-len(rows) // design.batch_size)
    recipe = Recipe(
        _loss(design, problem),
        Adam(0.9, design.beta_2),
        batch_size=-(-len(rows) // batches),  # Evened out, so that the last is not tiny.
        weight_decay=design.weight_decay,
        dropout_seed=int(random.integers(2**31 - 1)),
        distortion=_distortion(problem),
        paces=tuple(paces.items()),
    )
    return Start(
        parameters,
        recipe,
        design.rate,
        SHAPES[design.schedule],
        design.epochs,
        design.patience,
        design.averaging,
        sharpnesses=_sharpnesses(design, problem),
    )


def _sharpnesses(design: Design, problem: Problem) -> tuple[float, ...]:
    """Networks tend to be too sure of themselves, and with smoothed labels not sure enough."""
    if problem.target.output == "identity":
        return (1.0,)
    return (0.7, 1.0, 1.4, 2.0) if design.smoothing else (0.7, 1.0)


def _embedding(design: Design, inputs: EmbeddedInputs) -> tuple[Block, ...]:
    blocks: list[Block] = []
    if inputs.n_curved:
        curve = CURVES[design.curve]
        blocks.append(Curves(inputs.n_curved, design.curve_units, design.curve_size, curve))
    if inputs.n_plain:
        blocks.append(Curves(inputs.n_plain, 0, 1, ACTIVATIONS["identity"]))
    for size, counts in groupby(inputs.category_counts, _vector_size):
        blocks.append(Lookups(tuple(counts), size))
    if inputs.levels:
        blocks.append(Lookups(inputs.level_counts, LEVEL_SIZE))
    return tuple(blocks)


def _vector_size(codes: int) -> int:
    return 1 if codes <= 3 else 4 if codes <= 9 else 8


def _start_layers(
    design: Design,
    problem: Problem,
    rows: Order,
    parameters: Parameters,
    random: np.random.Generator,
) -> dict[Key, Pace]:
    paces = {}
    for i, (weights, bias) in enumerate(zip(parameters.weights, parameters.biases, strict=True)):
        is_last, scale = i == design.depth, len(weights) ** -0.5
        if i == 0 and isinstance(problem.inputs, ImageInputs):
            scale /= _pixel_size(problem.X[: problem.n_rows : problem.n_rows // 250 + 1])
        weights[:] = random.normal(0, scale * (0.3 if is_last else 1.3), weights.shape)
        bias[:] = _prior(problem, rows) if is_last else random.normal(0, 0.3, bias.shape)
        paces["weights", i] = Pace(scale, 1)
        paces["bias", i] = Pace(BIAS_PACE, 0)
    return paces


def _pixel_size(pictures: Array) -> float:
    """Pixels are not scaled, which would copy them all. The first layer's weights are instead."""
    return float(np.sqrt(np.mean(np.square(pictures, dtype=np.float64)))) or 1.0


def _prior(problem: Problem, rows: Order) -> Array | float:
    """The raw scores that answer with the classes' shares."""
    if problem.target.output == "identity":
        return 0.0
    targets, weights = problem.targets[rows], problem.weights_of(rows)
    if problem.target.output == "logistic":
        counts = np.average(targets, axis=0, weights=weights) * len(rows)
        return np.asarray(np.log((counts + 1) / (len(rows) - counts + 1)))
    logs = np.log(np.bincount(targets, weights, problem.target.outputs) + 1.0)
    return np.asarray(logs - logs.mean())


def _start_embedding(
    design: Design,
    problem: Problem,
    rows: Order,
    parameters: Parameters,
    random: np.random.Generator,
) -> dict[Key, Pace]:
    blocks, paces, first = parameters.network.embedding, {}, 0
    has_levels = isinstance(problem.inputs, EmbeddedInputs) and bool(problem.inputs.levels)
    for i, block in enumerate(blocks):
        tables = tables_of(block, i, parameters.arrays)
        if isinstance(block, Curves):
            _start_curves(design, problem, block, tables, random)
            paces["line", i] = Pace(design.line_pace, 1)
            paces["mix", i] = Pace(design.mix_pace, 1)
            paces["gain", i] = paces["offset", i] = Pace(design.gain_pace, 0)
        elif has_levels and i == len(blocks) - 1:
            paces["vectors", i] = Pace(design.level_pace, 1)  # They start at zero.
        else:
            codes = problem.X[rows, first : first + block.inputs].astype(np.intp)
            # A category that this member never sees stays at zero, as the unknown one starts.
            seen = np.unique((codes + block.starts[:-1])[codes != UNKNOWN])
            tables["vectors"][seen] = random.normal(0, START_SPREAD, (len(seen), block.size))
            paces["vectors", i] = Pace(design.vector_pace, 1)
        first += block.inputs
    return paces


def _start_curves(
    design: Design,
    problem: Problem,
    block: Curves,
    tables: dict[str, Array],
    random: np.random.Generator,
) -> None:
    line, mix, gain, offset = (tables[name] for name in ("line", "mix", "gain", "offset"))
    line[0], line[1:] = 1, random.normal(0, START_SPREAD, line[1:].shape)
    if not block.units:
        return
    if design.curve == "wave":
        mix[:] = random.normal(0, WAVE_START, mix.shape)
        gain[:] = random.normal(0, design.frequency, gain.shape)
        offset[:] = random.uniform(-np.pi, np.pi, offset.shape)
        return
    line[0] -= design.rank_start
    mix[:: block.size] = design.rank_start * 1.3 / block.units
    # The ramps are spread evenly over the column's ranks, shifted by chance so that members differ.
    ranks = np.linspace(0, block.units, problem.quantiles.shape[1])
    for column, values in enumerate(problem.quantiles):
        middles = np.arange(block.units) + random.uniform(0.1, 0.9)
        low = np.interp(middles - design.ramp_width, ranks, values)
        high = np.interp(middles + design.ramp_width, ranks, values)
        gain[:, column] = 2 / np.maximum(high - low, 1e-4)
        offset[:, column] = -(high + low) / 2 * gain[:, column]


def _loss(design: Design, problem: Problem) -> Loss:
    target = problem.target
    if target.output == "softmax":
        loss = LOSSES["softmax_log_loss"]
        return loss.with_settings(smoothing=design.smoothing, chance=1 / target.outputs)
    if target.output == "logistic":
        return LOSSES["binary_log_loss"].with_settings(smoothing=design.smoothing)
    return LOSSES["absolute_error" if problem.metric == "mae" else "squared_error"]


def _distortion(problem: Problem) -> Distortion | None:
    if not problem.augment:
        return None
    assert isinstance(problem.inputs, ImageInputs)
    height, width = problem.inputs.shape[:2]
    return Distortion(height, width, shift=0.04, turn=0.18, stretch=0.11, elastic=0.045)
