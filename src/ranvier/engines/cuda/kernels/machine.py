"""A thread's view of the GPU: who it is, its arguments, and its barriers.

A *warp* is 32 *lanes* that run in step. A *block* is the warps of one multiprocessor. The *grid* is
all the blocks that work on one network. `compiler.PRIMITIVES` defines the functions called here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import add

from ranvier.engines.codegen.control import Variable, as_long_as, loop, when
from ranvier.engines.codegen.function import current
from ranvier.engines.codegen.memory import Pointer
from ranvier.engines.codegen.values import Value, call, join, split, spread
from ranvier.formulas.vocabulary import Element, minimum

LANES, WARPS = 32, 16
THREADS = LANES * WARPS


def index(number: Element) -> Value:
    """Within one matrix, 32 bits are enough, and take half the instructions."""
    return spread(number, "i32")


def real(number: Element, lanes: int = 1) -> Value:
    return spread(number, current().vectors.real, lanes)


def argument(name: str, element: str | None = None) -> Value:
    """A number that the host gives by name at each launch: by default, a real one."""
    element = current().parameters.setdefault(name, element or current().vectors.real)
    return Value(f"%{name}", element)


def address(name: str, element: str | None = None) -> Pointer:
    return Pointer(argument(name, "ptr").name, element or current().vectors.real)


def thread() -> Value:
    return Value(call("gpu.thread", "i32"), "i32")


def block() -> Value:
    return Value(call("gpu.block", "i32"), "i32")


def shared_memory(element: str | None = None) -> Pointer:
    return Pointer(call("gpu.shared", "ptr"), element or current().vectors.real)


def wait_for_block() -> None:
    call("gpu.wait_for_block", "void")


def load_now() -> None:
    """Keep LLVM from putting the loads so far off until their use."""
    call("gpu.load_now", "void")


def add_later(place: Pointer, amount: Value) -> None:
    """Add to a number in memory, without waiting to hear what it was."""
    call(f"gpu.add.{amount.element}", "void", Value(place.name, "ptr"), amount)


class GridBarrier:
    """All the blocks must be running at once, which a cooperative launch makes sure of."""

    def __init__(self, grid: int) -> None:
        self.grid, self._counter = grid, argument("arrivals", "ptr")
        # The counter only ever grows. Until this block arrives, it cannot reach the next multiple.
        self._expected = Variable(self._arrivals() // grid * grid)

    def _arrivals(self) -> Value:
        return Value(call("gpu.arrivals", "i64", self._counter), "i64")

    @contextmanager
    def crossing(self) -> Iterator[None]:
        """Arrive, do the body while the news travels, and wait. All may then read what any block
        wrote before it arrived. What the body writes must wait for the next crossing."""
        wait_for_block()
        if self.grid > 1:
            with when(thread() == 0):
                call("gpu.arrive", "void", self._counter)
        yield
        if self.grid > 1:
            self._expected.value += self.grid
            with when(thread() == 0), as_long_as(lambda: self._arrivals() < self._expected.value):
                call("gpu.keep_waiting", "void")
            wait_for_block()


def _exchange(value: Value, distance: int) -> Value:
    words = value.view("i32")
    theirs = [
        Value(call("gpu.exchange", "i32", word, index(distance)), "i32")
        for word in (split(words) if words.lanes > 1 else [words])
    ]
    return (join(theirs) if words.lanes > 1 else theirs[0]).view(value.element)


def across_lanes(
    value: Value, lanes: int, combine: Callable[[Value, Value], Value] = add, apart: int = 1
) -> Value:
    """Combine the values of a group of lanes, for each of them. The whole warp must take part."""
    for halving in range(lanes.bit_length() - 1):
        value = combine(value, _exchange(value, apart << halving))
    return value


def sum_in_block(value: Value) -> Value:
    sums = shared_memory(value.element)
    in_warp = across_lanes(value, LANES)
    with when(thread() % LANES == 0):
        sums[thread() // LANES] = in_warp
    wait_for_block()
    total = across_lanes(sums[thread() % WARPS], WARPS)
    wait_for_block()
    return total


def in_groups(count: Element, lanes: int) -> Iterator[tuple[Value, Value, Value]]:
    """Give each item to a group of lanes, keeping warps whole. Yields the item, the lane within
    its group, and whether the item is real or only a repeat of the last."""
    for first in loop(thread() // LANES * (LANES // lanes), count, THREADS // lanes):
        item = first + thread() % LANES // lanes
        yield minimum(item, count - 1), thread() % lanes, item < count


def unrolled(count: int, by: int) -> Iterator[Element]:
    """A loop whose body stands `by` times, so that the loads of several turns wait together."""
    looped = count // by * by if count >= 2 * by else 0
    for first in loop(index(0), looped, by) if looped else ():
        yield from (first + offset for offset in range(by))
    yield from range(looped, count)


def fetch_then_finish(
    items: tuple[Value, Element, int],
    together: int,
    fetch: Callable[[Value], Sequence[Value]],
    finish: Callable[..., None],
) -> None:
    """Loop over a start, a stop and a step. No load may pass a store that might change it, so
    several items are fetched before the first is finished."""
    start, stop, step = items
    for first in loop(start, stop, together * step):
        some = [first + k * step for k in range(together)]
        fetched = [fetch(minimum(item, stop - 1)) for item in some]
        load_now()
        for item, values in zip(some, fetched, strict=True):
            with when(item < stop):
                finish(item, *values)
