"""The operations that take a chunk of rows forward through a network and back, and their memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.cuda.kernels import batches, embedding, rowwise
from ranvier.engines.cuda.kernels.epilogues import Activate, Backpropagate
from ranvier.engines.cuda.kernels.gemm import Epilogue, Operand
from ranvier.engines.cuda.kernels.machine import LANES, THREADS
from ranvier.engines.cuda.kernels.matrix import Matrix
from ranvier.engines.cuda.operations import LATENCY, Gemm, Operation, Rowwise, Strategy
from ranvier.engines.interface import Array
from ranvier.engines.sizes import pieces
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.augmentation import Augmentation
from ranvier.formulas.expression import Expression
from ranvier.network import Network
from ranvier.network.embedding import Block, NumericalEmbedding, tables_of
from ranvier.network.layers import Key


class Layout:
    """The moments, the sums and the gradient are regions laid out as "values" is."""

    def __init__(self, network: Network | None = None) -> None:
        self.sizes: Counter[str] = Counter()
        self.constants: list[tuple[Matrix, Array]] = []
        self.parameters: dict[Key, Matrix] = {
            key: self.matrix(*(1, *shape)[-2:], region="values", in_patches=key[0] == "weights")
            for key, shape in (network.shapes if network else {}).items()
        }

    def matrix(self, *shape: int, region: str = "work", in_patches: bool = True) -> Matrix:
        matrix = Matrix(region, self.sizes[region], shape[0], shape[1], in_patches)
        self.sizes[region] += matrix.size
        return matrix

    def constant(self, numbers: Any, in_patches: bool = False) -> Matrix:
        matrix = self.matrix(*np.shape(numbers), in_patches=in_patches)
        self.constants.append((matrix, laid_out(matrix, numbers)))
        return matrix


def laid_out(matrix: Matrix, numbers: Any) -> Array:
    flat = np.zeros(matrix.size)
    flat[matrix.offset(*np.indices((matrix.rows, matrix.columns)))] = numbers
    return flat


MOST_CODES = 1 << 24
"""In one block of lookups: float32 counts exactly this far."""


class InputFormat(NamedTuple):
    """What a kernel must know beforehand of the caller's arrays."""

    has_bytes: bool = False
    is_sparse: bool = False
    one_hot: bool = False
    is_weighted: bool = False


class Passes:
    """Each method adds to `operations`, and the matrices that they need to `layout`."""

    def __init__(
        self, network: Network, capacity: int, itemsize: int, form: InputFormat, is_ordered: bool
    ) -> None:
        self.network, self.capacity, self.itemsize, self.form = network, capacity, itemsize, form
        self.layout, self.is_ordered = Layout(network), is_ordered
        self.gathers: list[Rowwise] = []
        self.operations: list[Operation] = []
        self.x = self._gather("X", network.inputs, form.has_bytes, form.is_sparse)
        """What the latest operation gave."""
        self.inputs: list[Matrix] = []
        self.deltas: list[Matrix] = []
        """Both have an entry for each layer."""
        self.done_with: dict[int, int] = {}
        """After how many operations each layer has its deltas, and its weights may change."""
        self._backward_epilogues: list[Backpropagate] = []
        self._wirings: list[tuple[Block, embedding.Wiring, Matrix | None]] = []

    def _matrix(self, columns: int) -> Matrix:
        return self.layout.matrix(self.capacity, columns)

    def _gather(
        self, name: str, columns: int, has_bytes: bool = False, is_sparse: bool = False
    ) -> Matrix:
        out = self.layout.matrix(self.capacity, columns, region="batch")
        source = batches.Source(name, self.is_ordered, has_bytes)
        emit = partial(batches.scatter if is_sparse else batches.gather, source, out)
        threads = pieces(columns, 2) / 2 / batches.FETCHED_TOGETHER
        self.gathers.append(Rowwise(emit, self.capacity, threads, 150, loads_in_a_row=4))
        return out

    def _multiply(self, left: Matrix, right: Matrix, epilogue: Epilogue, backward: bool) -> None:
        operands = Operand(left, False), Operand(right, not backward)
        self.operations.append(Gemm(operands, epilogue, self.itemsize))

    def augment(self, warps: Augmentation) -> None:
        pixels, constant = self.network.inputs, self.layout.constant
        if len(warps.places) != 2 * pixels:
            raise ValueError("augmentation needs rows that each hold one image")
        mixtures, places, out = map(self._matrix, (len(warps.fields), 2 * pixels, pixels))
        draw = partial(batches.draw_mixtures, mixtures)
        self.operations.append(Rowwise(draw, self.capacity, mixtures.columns, 40, 0))
        moved = Activate(ACTIVATIONS["identity"], constant([warps.places]), places)
        self._multiply(mixtures, constant(warps.fields, in_patches=True), moved, backward=False)
        resample = partial(batches.resample, self.x, places, (warps.height, warps.width), out)
        self.operations.append(Rowwise(resample, self.capacity, pixels, 100))
        self.x = out

    def _embed(self) -> None:
        out, first_input, first_output = self._matrix(self.network.layers[0].inputs), 0, 0
        for i, block in enumerate(self.network.embedding):
            tables = tables_of(block, i, self.layout.parameters)
            wiring, ranges = embedding.Wiring(self.x, first_input, first_output, tables), None
            if isinstance(block, NumericalEmbedding):
                emit, work = partial(embedding.embed_numerical, block, wiring, out), 1 + block.units
            elif block.starts[-1] > MOST_CODES:
                raise ValueError(f"the GPU engine takes at most {MOST_CODES:,} categories")
            else:
                ranges = self.layout.constant([block.starts[:-1], block.counts])
                emit, work = partial(embedding.embed_categorical, block, wiring, ranges, out), 2
            self.operations.append(Rowwise(emit, self.capacity, block.inputs, 25 * work))
            self._wirings.append((block, wiring, ranges))
            first_input, first_output = first_input + block.inputs, first_output + block.outputs
        self.x = out

    def forward(self, learning: bool = False, depth: int | None = None) -> None:
        """Layers drop units if their rate of dropout is not zero."""
        if self.network.embedding:
            self._embed()
        parameters = self.layout.parameters
        for i, layer in enumerate(self.network.layers[:depth]):
            out, slope = self._matrix(layer.outputs), layer.activation.slope
            keeps_slopes = learning and (layer.dropout or slope.reads(0))
            slopes = self._matrix(layer.outputs) if keeps_slopes else None
            dropped = i if layer.dropout else None
            activate = Activate(layer.activation, parameters["bias", i], out, slopes, dropped)
            self._multiply(self.x, parameters["weights", i], activate, backward=False)
            if learning:
                self.deltas.append(self._matrix(layer.outputs))
                self._backward_epilogues.append(
                    Backpropagate(self.deltas[i], slopes or out, None if slopes else slope)
                )
            self.inputs.append(self.x)
            self.x = out

    def compute_loss(
        self, value_and_slope: tuple[Expression, Expression], n_settings: int
    ) -> Matrix:
        """Gives the place for the loss's settings."""
        width, form = self.x.columns, self.form
        targets = self._gather("targets", 1 if form.one_hot else width)
        weights = self._gather("weights", 1) if form.is_weighted else None
        settings = self.layout.matrix(n_settings, width, in_patches=False)
        deltas = self.deltas[-1]
        self._by_rows_of_logits(
            rowwise.ComputeLoss(
                value_and_slope, self.x, targets, form.one_hot, weights, settings, deltas
            )
        )
        return settings

    def write_predictions(self, output: Expression) -> None:
        self._by_rows_of_logits(partial(rowwise.write_predictions, output, self.x))

    def _by_rows_of_logits(self, emit: rowwise.ComputeLoss | partial[None]) -> None:
        lanes = rowwise.lanes_for(self.x.columns)
        instructions = 170 * pieces(self.x.columns, lanes)
        self.operations.append(Rowwise(emit, self.capacity, lanes, instructions))

    def backward(self, to_inputs: bool) -> None:
        """With `to_inputs`, `x` becomes the gradient by the first layer's inputs."""
        for i in reversed(range(0 if to_inputs else 1, len(self.deltas))):
            upstream = (
                self._backward_epilogues[i - 1]
                if i
                else Backpropagate(self._matrix(self.inputs[0].columns))
            )
            weights = self.layout.parameters["weights", i]
            self._multiply(self.deltas[i], weights, upstream, backward=True)
            self.x, self.done_with[i] = upstream.deltas, len(self.operations)
        self.done_with[0] = len(self.operations)

    def embedding_gradients(self) -> Iterator[list[Strategy]]:
        """The strategies for each block, after `backward` has reached the inputs."""
        for block, wiring, ranges in self._wirings:
            if isinstance(block, NumericalEmbedding):
                yield [self._numerical_gradient(block, wiring, lanes) for lanes in (8, 16, LANES)]
            else:
                assert ranges
                emit = partial(embedding.categorical_gradient, block, wiring, ranges, self.x)
                yield [Strategy(pieces(block.outputs, THREADS), 60 * self.capacity, emit)]

    def _numerical_gradient(
        self, block: NumericalEmbedding, wiring: embedding.Wiring, lanes: int
    ) -> Strategy:
        threads = max(block.units, 1) * block.columns * lanes
        instructions = pieces(self.capacity, lanes) * (20 + 6 * block.size) + 25 * block.size
        cycles = 5 * LATENCY + max(min(threads, THREADS) // 128, 2) * instructions
        emit = partial(embedding.numerical_gradient, block, wiring, self.x, lanes)
        return Strategy(pieces(threads, THREADS), cycles, emit)
