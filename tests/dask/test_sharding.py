"""The arithmetic of who gets which rows."""

from itertools import accumulate, pairwise
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ranvier.dask.sharding import PIECES, PlacedShard, ValidationSplit, destinations, rebalance

SIZES = st.lists(st.integers(1, 300), min_size=1, max_size=12)


def spans_of(sizes):
    return [range(*edges) for edges in pairwise([0, *accumulate(sizes)])]


@given(SIZES, st.floats(0.001, 0.999), st.integers(0, 2**31))
def test_the_validation_rows_are_their_fraction_whatever_the_chunks(sizes, fraction, seed):
    split = ValidationSplit(fraction, seed)
    whole = split.among(range(sum(sizes)))
    by_chunk = np.concatenate([span.start + split.among(span) for span in spans_of(sizes)])
    assert by_chunk.tolist() == sorted(set(whole.tolist()))
    assert abs(len(whole) - fraction * sum(sizes)) <= 1.01


@given(SIZES, st.integers(1, 600), st.integers(1, 40))
def test_shards_are_even_and_their_pieces_few(sizes, shards, repeats):
    spans, loads = spans_of(sizes * repeats), np.zeros(shards)
    routes = destinations(spans, shards)
    for span, route in zip(spans, routes, strict=True):
        assert len(set(route)) == len(route)
        loads[route] += len(span) / len(route)
    assert loads.max() < 1.5 * loads.mean()
    assert sum(map(len, routes)) <= PIECES * (shards + len(spans))


@given(st.lists(st.sampled_from([*"abcde", None]), min_size=1), st.sets(st.sampled_from("abcde")))
def test_shards_settle_evenly_on_the_living(homes, living):
    pool = SimpleNamespace(threads=lambda: dict.fromkeys(sorted(living), 1))
    shards = [PlacedShard(None, home, 1, 1.0) for home in homes]
    rebalance(pool, shards)
    settled = [each.worker for each in shards]
    assert set(settled) <= (living or {None})
    assert all(settled.count(worker) < len(homes) / len(living) + 1 for worker in living)
    rebalance(pool, shards)
    assert [each.worker for each in shards] == settled
