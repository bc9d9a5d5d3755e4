"""Folds at random, by group and in time."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ranvier.data.splits import Splitter


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=2, max_size=60),
    st.sampled_from(["rows", "groups", "times"]),
    st.integers(2, 6),
)
def test_folds_keep_apart_what_must_be(rows, split, parts):
    y, ranks = (np.unique(each, return_inverse=True)[1] for each in np.transpose(rows))
    split = split if ranks.any() else "rows"
    marks = {} if split == "rows" else {split: ranks}
    folds = Splitter(y, True, **marks).folds(parts, parts, np.random.default_rng(0))
    all_held_out = np.concatenate([fold.validation for fold in folds])
    assert len(set(all_held_out)) == len(all_held_out)
    for training, held_out in folds:
        assert len(training) and len(held_out) and not set(training) & set(held_out)
        if split == "times":
            assert ranks[training].max() < ranks[held_out].min()
        elif split == "groups":
            assert not set(ranks[training]) & set(ranks[held_out])
        elif np.bincount(y).max() > 1:
            assert set(y[training]) == set(y)
            share = np.bincount(y[held_out], minlength=y.max() + 1) - np.bincount(y) / parts
            assert abs(share).max() < 1
