"""The phases that turn a chunk's deltas into new parameters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import partial

from ranvier.engines.codegen.control import when
from ranvier.engines.codegen.values import Value, spread
from ranvier.engines.cuda.kernels import sweeps
from ranvier.engines.cuda.kernels.epilogues import Accumulate, Descend
from ranvier.engines.cuda.kernels.gemm import Operand
from ranvier.engines.cuda.kernels.iteration import Iteration
from ranvier.engines.cuda.operations import BYTES_A_CYCLE, LATENCY, Gemm, Strategy
from ranvier.engines.cuda.passes import Passes
from ranvier.engines.cuda.schedule import Phase, SideWork, in_order, with_side_work
from ranvier.engines.sizes import pieces
from ranvier.formulas.optimizers import Optimizer


class Goal(Enum):
    STEP = auto()
    STEP_IN_CHUNKS = auto()
    CLIPPED_STEP = auto()
    GRADIENT = auto()


def with_updates(
    passes: Passes, optimizer: type[Optimizer], goal: Goal, grid: int, others: Sequence[SideWork]
) -> list[Phase]:
    """A plain step updates each tile of weights where its gradient is made, and stores none. All
    else adds to the sums, which a sweep reads at the batch's end."""
    layers, layout = passes.network.layers, passes.layout
    arrays = {
        key: Descend(key, matrix, optimizer)
        for key, matrix in layout.parameters.items()
        if matrix.rows and (key[0] != "bias" or layers[key[1]].has_bias)
    }
    take = arrays.pop if goal is Goal.STEP else lambda key: _sums_of(arrays[key])
    side_work = [
        *others,
        *(SideWork(strategies, passes.done_with[0]) for strategies in passes.embedding_gradients()),
    ]
    for i, (x, deltas) in enumerate(zip(passes.inputs, passes.deltas, strict=True)):
        operands = Operand(x, True), Operand(deltas, True)
        side_work.append(
            SideWork(
                Gemm(operands, take(("weights", i)), passes.itemsize).strategies(),
                passes.done_with[i],
            )
        )
        if layers[i].has_bias:
            columns = min(deltas.columns, sweeps.COLUMNS_IN_A_TASK)
            cycles = 2 * LATENCY + deltas.rows * columns * passes.itemsize / (2 * BYTES_A_CYCLE)
            emit = partial(sweeps.sum_columns, deltas, take(("bias", i)))
            strategy = Strategy(pieces(deltas.columns, sweeps.COLUMNS_IN_A_TASK), cycles, emit)
            side_work.append(SideWork([strategy], passes.done_with[i]))
    phases = with_side_work(in_order(passes.operations, passes.capacity, grid), side_work, grid)
    if goal is Goal.CLIPPED_STEP:
        lengths = layout.matrix(1, grid, in_patches=False)
        # An operation with a task for each block reaches them all.
        share = Strategy(grid, LATENCY, partial(sweeps.share_length, lengths))
        find = Strategy(grid, LATENCY, partial(sweeps.find_clipping, lengths, grid))
        phases.append(_at_batch_end([*_sweeps(arrays.values(), sweeps.measure, False), share]))
        return [*phases, _at_batch_end([find, *_sweeps(arrays.values(), sweeps.descend_clipped)])]
    action = sweeps.keep if goal is Goal.GRADIENT else sweeps.descend
    return [*phases, _at_batch_end(_sweeps(arrays.values(), action))] if arrays else phases


def _sums_of(array: Descend) -> Accumulate:
    return Accumulate(array.values.within("sums"))


def _sweeps(
    arrays: Iterable[Descend], action: sweeps.Action, is_last: bool = True
) -> list[Strategy]:
    return [
        Strategy(
            pieces(array.values.size, sweeps.NUMBERS_IN_A_TASK),
            2 * LATENCY,
            partial(sweeps.sweep, array, action, is_last),
        )
        for array in arrays
    ]


def _at_batch_end(strategies: Sequence[Strategy]) -> Phase:
    def emit(strategy: Strategy, iteration: Iteration, task: Value) -> None:
        with when(spread(iteration.ends_batch, "i1")):
            strategy.emit(iteration, task)

    return Phase(tuple(strategy._replace(emit=partial(emit, strategy)) for strategy in strategies))
