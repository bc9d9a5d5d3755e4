"""Lazy updates at batch size 1, which touch only the weights of inputs that are not zero.

The penalty and momentum move every weight at every step, but by the same linear map. In that map's
eigenvectors, the *modes*, it only multiplies each mode by a number. So each mode is stored as a
matrix times one running scale, the weights are the sum of the modes, and the penalty's value comes
from the modes' inner products, which a step updates from sums that the forward pass has made.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from ranvier.engines.codegen.control import Variable, loop, when
from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.memory import Matrix, Pointer
from ranvier.engines.codegen.values import Value, lanes_within, spread
from ranvier.engines.cpu.kernels import epilogues
from ranvier.engines.cpu.kernels.operands import Bitmapped, SparseRows, mark_along
from ranvier.engines.cpu.runtime.binding import BoundKernel, Callee
from ranvier.engines.cpu.runtime.job import Step
from ranvier.engines.cpu.runtime.program import Listing
from ranvier.engines.cpu.runtime.runner import When
from ranvier.engines.cpu.runtime.workspace import PaddedParameters, matrix
from ranvier.engines.cpu.step.gemm import Gemm
from ranvier.engines.cpu.step.passes import Passes
from ranvier.engines.interface import Array, Examples, StepConfig
from ranvier.engines.sizes import pieces, round_up
from ranvier.formulas.optimizers import Optimizer
from ranvier.formulas.vocabulary import where
from ranvier.network import Layer, Network

SMALLEST_SCALE = 1e-12
"""A stored mode grows as its scale shrinks: fold the scale in long before float32 overflows."""


class Modes(NamedTuple):
    planes: Any
    """The stored modes. They lie side by side, so that one GEMM or one update takes them all."""
    rows: Any
    width: Any
    scales: Any
    inner: Any
    """The true modes' inner products, on and above the diagonal."""
    shrinks: Any
    """What each step multiplies a mode by."""
    gains: Any
    """How much of the gradient each step adds to a mode."""

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.planes)), 2))


def _mix(
    v: Vectors,
    /,
    step: Step,
    *,
    modes: Modes,
    source: Sequence[Matrix],
    out: Sequence[Matrix],
    mixture: Matrix,
) -> None:
    """Mix the true values of some planes: from weights and moments into modes, or back."""
    each = range(len(modes.planes))
    shares = [[(mixture.row(m)[n] * modes.scales[n]).to(v.real) for n in each] for m in each]
    totals = {pair: Variable(spread(0, "double", v.lanes)) for pair in modes.pairs}
    for row in loop(0, modes.rows):
        inner = {pair: Variable(spread(0, v.real, v.lanes)) for pair in modes.pairs}
        for column in loop(0, modes.width, v.lanes):
            old = [plane.row(row).vector(column) for plane in source]
            new = [sum(shares[m][n] * old[n] for n in each) for m in each]
            for m in each:
                out[m].row(row)[column] = new[m]
            for m, n in modes.pairs:
                inner[m, n].value += new[m] * new[n]
        for pair in modes.pairs:
            totals[pair].value += inner[pair].value.to("double")
    for m, n in modes.pairs:
        modes.inner.row(m)[n], modes.scales[m] = totals[m, n].value.sum(), 1


def mark_row(v: Vectors, /, step: Step, *, x: Bitmapped, depth: Value) -> None:
    mark_along(v, spread(0, "i64"), spread(1, "i64"), depth, a=x)


def combine(
    v: Vectors,
    /,
    step: Step,
    *,
    scales: Pointer,
    sums: Sequence[Matrix],
    width: Value,
    epilogue: Callee,
) -> None:
    """Add up the GEMMs with each mode, and finish them."""
    total, factors = step.scratch.to(v.real), [scales[m].to(v.real) for m in range(len(sums))]
    for column in loop(0, width, v.lanes):
        total[column] = sum(
            factor * part.data.vector(column) for factor, part in zip(factors, sums, strict=True)
        )
    epilogue(step, total, 0, 0, 1, 0, width)


def repeat_deltas(
    v: Vectors, for_step: bool, /, step: Step, *, modes: Modes, deltas: Pointer, out: Pointer
) -> None:
    """The deltas once for each mode, with its factor for the backward pass, or `for_step`."""
    for m in range(len(modes.planes)):
        factor = modes.scales[m]
        if for_step:
            factor = modes.gains[m] * step.scale / (factor * modes.shrinks[m])
        factor, own = factor.to(v.real), out + m * modes.width
        for column in loop(0, modes.width, v.lanes):
            own[column] = deltas.vector(column) * factor


def _rank_one_update(
    v: Vectors, width: int, /, step: Step, *, panel: Matrix, rows: Value, x: Any, deltas: Pointer
) -> None:
    """Add the gradient, which is the outer product of x and the deltas, to a panel of the modes."""
    steps = [deltas.vector(j * v.lanes) for j in range(width)]
    # Backwards, since the rows that the forward pass read last are still in the nearest cache.
    for k, (number,) in x.terms_backwards(0, rows):
        row, number = panel.row(k).held(), spread(number, v.real, v.lanes)
        for j, each in enumerate(steps):
            row[j * v.lanes] = row.vector(j * v.lanes) + number * each


def _squared_length(v: Vectors, x: Bitmapped | SparseRows, count: Value) -> Value:
    lanes = 1 if isinstance(x, SparseRows) else 4 * v.lanes
    total = Variable(spread(0, v.real, lanes))
    if isinstance(x, SparseRows):
        for _, (number,) in x.terms(0, 1, 0, count):
            total.value += number * number
    else:
        for column in loop(0, count, lanes):
            inside = lanes_within(lanes, count - column)
            total.value += where(inside, x.matrix.data.load(column, lanes) ** 2, 0)
    return total.value.sum().to("double")


def update_scales(
    v: Vectors,
    /,
    step: Step,
    *,
    modes: Modes,
    sums: Sequence[Matrix],
    deltas: Pointer,
    x: Bitmapped | SparseRows,
    squares: Pointer,
    fold_scales: Callee,
) -> None:
    """Bring the scales and the inner products up to date with a step."""
    each = range(len(modes.planes))
    old_scales, shrinks = [modes.scales[m] for m in each], [modes.shrinks[m] for m in each]
    gains = [modes.gains[m] * step.scale for m in each]

    def dot_delta(other: Pointer) -> Value:
        total = Variable(spread(0, v.real, v.lanes))
        for column in loop(0, modes.width, v.lanes):
            total.value += deltas.vector(column) * other.vector(column)
        return total.value.sum().to("double")

    gradient_squared = _squared_length(v, x, modes.rows) * dot_delta(deltas)
    along_gradient = [shrinks[m] * old_scales[m] * dot_delta(sums[m].data) for m in each]
    for m, n in modes.pairs:
        inner = modes.inner.row(m)[n]
        squares[0] += inner if m == n else 2 * inner
        modes.inner.row(m)[n] = (
            shrinks[m] * shrinks[n] * inner
            + gains[n] * along_gradient[m]
            + gains[m] * along_gradient[n]
            + gains[m] * gains[n] * gradient_squared
        )
    for m in each:
        modes.scales[m] = old_scales[m] * shrinks[m]
    for m in each:
        with when(modes.scales[m] < SMALLEST_SCALE):
            fold_scales(step)


FEWEST_ROWS, FEWEST_WEIGHTS = 16, 400
"""With fewer, going into modes and back costs more than it saves."""
LARGEST_SHARE = 100
"""Modes this many times larger than the weight that they add up to would cancel its digits."""


class Basis(NamedTuple):
    shrinks: Array
    gains: Array
    to_modes: Array
    from_modes: Array


@functools.lru_cache(maxsize=64)
def find_basis(optimizer: Optimizer, rate: float, pull: float, decay: float) -> Basis | None:
    """The modes of a step whose gradient is `pull` times the weight, plus the data's.

    None where there are no sound ones, as when the penalty and momentum make weights oscillate.
    """
    # Run the formula itself on unit vectors: the weight, each moment, and the data's gradient.
    w, *moments, data = np.eye(optimizer.n_moments + 2)
    change, new_moments = optimizer.change(data + pull * w, moments, rate)
    step = np.array([w * (1 - rate * decay) + change, *new_moments])
    if not np.isfinite(step).all():
        return None
    shrinks, vectors = np.linalg.eig(step[:, :-1])
    if np.iscomplexobj(shrinks) or shrinks.min() < 0.1 or shrinks.max() > 1 + 1e-12:
        return None
    if abs(vectors[0]).min() < 1e-6 or np.linalg.cond(vectors) > 2 * LARGEST_SHARE:
        return None
    from_modes = vectors / vectors[0]  # So that a weight is the plain sum of its modes.
    to_modes = np.linalg.inv(from_modes)
    return Basis(shrinks, to_modes @ step[:, -1], to_modes, from_modes)


def _is_large(layer: Layer) -> bool:
    return layer.inputs * round_up(layer.outputs, 8) >= FEWEST_WEIGHTS


def can_be_lazy(network: Network, config: StepConfig) -> bool:
    plain = not (network.embedding or config.multipliers or config.max_gradient_norm)
    return (
        plain
        and config.batch_size == 1
        and config.optimizer.linear
        and any(map(_is_large, network.layers))
    )


def basis_for(
    config: StepConfig, examples: Examples, rows: int, rate: float | Array
) -> Basis | None:
    repeats_entries = not getattr(examples.X, "has_canonical_format", True)  # It would spoil |x|.
    if rows < FEWEST_ROWS or repeats_entries or isinstance(rate, np.ndarray):
        return None
    return find_basis(
        config.optimizer, rate, config.alpha / examples.mean_weight, config.weight_decay
    )


class _LazyLayer:
    def __init__(self, listing: Listing, planes: Sequence[Array], basis: Basis) -> None:
        self.listing, self.planes, count = listing, tuple(planes), len(planes)
        rows, width = len(planes[0]), round_up(planes[0].shape[1], listing.v.lanes)
        self.wide = planes[0] if count == 1 else matrix(listing.v, rows, count * width)
        self.sums, self.deltas = (matrix(listing.v, 1, count * width) for _ in range(2))
        stored, self.mode_sums = (
            tuple(each[:, m * width :] for m in range(count)) for each in (self.wide, self.sums)
        )
        self.modes = Modes(stored, rows, width, np.ones(count), np.eye(count), *basis[:2])

    def mix(self, source: tuple[Array, ...], out: tuple[Array, ...], mixture: Array) -> BoundKernel:
        arrays = {"source": source, "out": out, "mixture": mixture}
        return self.listing.bind(_mix, modes=self.modes, **arrays)

    def forward(self, x: Array | SparseRows, epilogue: BoundKernel) -> None:
        listing, modes = self.listing, self.modes
        gemm = Gemm(listing, self.wide, listing.bind(epilogues.leave_sums), totals=self.sums)
        self.x = x if isinstance(x, SparseRows) else gemm.marked(x)
        if not isinstance(x, SparseRows):
            listing.add(mark_row, x=self.x, depth=modes.rows)
        listing.append(gemm.by_tiles(self.x))
        listing.need_scratch(modes.width)
        arrays = {"scales": modes.scales, "sums": self.mode_sums}
        listing.add(combine, width=modes.width, epilogue=epilogue, **arrays)

    def _repeat(self, deltas: Array, for_step: bool) -> None:
        arrays = {"deltas": deltas[0], "out": self.deltas[0]}
        self.listing.add(repeat_deltas, for_step, modes=self.modes, **arrays)

    def backward(self, deltas: Array, epilogue: BoundKernel) -> None:
        self._repeat(deltas, for_step=False)
        self.listing.append(Gemm(self.listing, self.wide.T, epilogue).by_dots(self.deltas))

    def descend(self, deltas: Array, squares: Array) -> None:
        listing, modes, v = self.listing, self.modes, self.listing.v
        self._repeat(deltas, for_step=True)
        vectors = self.sums.shape[1] // v.lanes
        for cut in np.array_split(range(vectors), pieces(vectors, v.target.registers - 3)):
            left = cut[0] * v.lanes
            arrays = {"panel": self.wide[:, left:], "deltas": self.deltas[0, left:]}
            listing.add(_rank_one_update, len(cut), rows=modes.rows, x=self.x, **arrays)
        listing.add(
            update_scales,
            modes=modes,
            sums=self.mode_sums,
            deltas=deltas[0],
            x=self.x,
            squares=squares,
            fold_scales=self.mix(modes.planes, modes.planes, np.eye(len(self.planes))),
        )


class LazyPasses(Passes):
    """Passes in which the larger layers' weights are held as modes, for the length of a run."""

    def __init__(
        self,
        listing: Listing,
        layers: Sequence[Layer],
        state: PaddedParameters,
        dropout_seed: int | None,
    ) -> None:
        super().__init__(listing, layers, state.first, learning=True, dropout_seed=dropout_seed)
        count = len(state.planes["weights", 0])
        self.basis = Basis(np.ones(count), np.ones(count), np.eye(count), np.eye(count))
        self.held = {
            i: _LazyLayer(listing, state.planes["weights", i], self.basis)
            for i, layer in enumerate(layers)
            if _is_large(layer)
        }
        listing.start_phase(When.RUN_START)
        for layer in self.held.values():
            listing.append(layer.mix(layer.planes, layer.modes.planes, self.basis.to_modes))
        listing.start_phase()

    def use(self, basis: Basis) -> None:
        for ours, theirs in zip(self.basis, basis, strict=True):
            ours[...] = theirs

    def times_weights(
        self, i: int, epilogue: BoundKernel, out: Array, totals: Array | None = None
    ) -> None:
        if i in self.held:
            self.held[i].forward(self.inputs[i], epilogue)
        else:
            super().times_weights(i, epilogue, out, totals)

    def times_transpose(self, i: int, epilogue: BoundKernel, out: Array) -> None:
        if i in self.held:
            self.held[i].backward(self.deltas[i], epilogue)
        else:
            super().times_transpose(i, epilogue, out)

    def descend(self, squares: Array) -> None:
        for i, layer in self.held.items():
            layer.descend(self.deltas[i], squares)
        self.listing.start_phase(When.RUN_END)
        for layer in self.held.values():
            self.listing.append(layer.mix(layer.modes.planes, layer.planes, self.basis.from_modes))
