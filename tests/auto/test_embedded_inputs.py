"""From raw columns to the matrix that members read."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.preprocessing import robust_scale

from ranvier.features import EmbeddedInputs, Hints, as_table, embedded, infer_schema

pytestmark = pytest.mark.filterwarnings("error")


def fit(data, groups=None):
    table = as_table(data)
    return EmbeddedInputs.fit(infer_schema(table), table, groups)


def test_numbers_are_scaled_robustly_and_clipped_smoothly(X):
    u = robust_scale(X**3)
    rows = fit(X**3).transform(X**3)
    assert rows.dtype == np.float32 and rows.flags.c_contiguous
    np.testing.assert_allclose(rows, u / np.sqrt(1 + (u / 3) ** 2), atol=1e-6)


def test_each_kind_of_column_gets_its_inputs(shop):
    frame = shop(400)[0]
    inputs = fit(frame)
    curved, phases = ["price", "day", "age", "shelf", "ratio"], ["day", "day"]
    assert inputs.origins == [*curved, *phases, "age", "member", "town", "shelf"]
    assert (inputs.category_counts, inputs.level_counts) == ((3, 13), (6,))
    rows = inputs.transform(frame)
    np.testing.assert_array_equal(rows[:, 7], frame["age"].isna())
    np.testing.assert_array_equal(rows[:, -1], frame["shelf"] + 1)
    np.testing.assert_allclose(rows[np.isinf(frame["ratio"]), 4], 3)
    since_thursday = (frame["day"].dt.day_of_week - 3) / 7
    np.testing.assert_allclose(rows[:, 5], np.sin(2 * np.pi * since_thursday), atol=1e-6)


def test_a_wild_value_does_not_flatten_a_sparse_column():
    inputs = fit({"x": np.r_[np.zeros(100), 1:9, 1e300]})
    assert np.all(np.diff(inputs.transform({"x": np.r_[0:9, 1e300]})[:, 0]) > 1e-3)


def test_only_the_exact_number_has_a_level():
    inputs = fit({"a": np.arange(90) % 3, "b": np.arange(90) % 3 * 10})
    odd = [1, 1 + 1e-9, 10, 2.0**32 + 10, -np.inf, np.nan]
    codes = inputs.transform({"a": odd, "b": odd})[:, 2:]
    np.testing.assert_array_equal(codes.T, [[2, 0, 0, 0, 0, 0], [0, 0, 2, 0, 0, 0]])


def test_a_value_that_only_one_group_has_is_rare():
    groups = np.arange(60) % 4
    data = {"who": np.array(list("abcd"))[groups], "town": np.array(list("xxyz"))[groups]}
    who, town = fit(data, groups).schema.columns
    assert (who.kind, town.categories) == ("ignored", ("x",))


def test_blocks_do_not_change_the_matrix(shop, monkeypatch):
    frame = shop(2500)[0]
    inputs = fit(frame)
    whole = inputs.transform(frame)
    monkeypatch.setattr(embedded, "BLOCK_VALUES", 1)
    np.testing.assert_array_equal(inputs.transform(frame), whole)


NUMBERS = st.floats() | st.sampled_from([0.0, 1.0, 1e300, -1.7e308, 5e-324])


@given(st.lists(NUMBERS, min_size=2, max_size=30), st.lists(NUMBERS, min_size=2, max_size=9))
def test_any_numbers_give_bounded_inputs_in_their_own_order(known, new):
    assume(len({each for each in known if each == each}) > 1)
    new = np.sort(new)
    rows = fit({"x": known}).transform({"x": new})
    assert np.all(abs(rows) <= 3)
    assert np.all(np.diff(rows[~np.isnan(new), 0]) >= -1e-6)


def test_a_long_code_among_floats_is_not_rounded_to_its_neighbour():
    frame = pd.DataFrame({"code": [2**60, 2**60 + 1] * 2, "size": [0.5, 1.5, 2.5, 3.5]})
    table = as_table(frame)
    inputs = EmbeddedInputs.fit(infer_schema(table, Hints(categorical=["code"])), table)
    assert [inputs.transform(frame[i : i + 1])[0, 1] for i in (0, 1)] == [1, 2]


CELLS = {
    "size": st.sampled_from([None, np.nan, 3, 2.5, "7", " 1e3 ", "NA", np.float32(2), np.inf]),
    "code": st.sampled_from(
        [None, np.nan, pd.NA, "007", 7, 7.0, "7", True, "b ", "new", np.int8(7), np.True_]
    ),
    "day": st.sampled_from(
        [None, pd.NaT, "2024-03-01", "5 May 2024", pd.Timestamp("2024-03-01 12:00", tz="CET")]
    ),
}
KNOWN = {
    "size": [1.5, 2.5, np.nan, 4] * 2,
    "code": ["007", "b", "true", ""] * 2,
    "day": [f"2024-0{month}-01 0{month}:00" for month in range(1, 9)],
}


@given(st.fixed_dictionaries(CELLS))
def test_one_row_alone_is_read_as_it_is_in_a_table(row):
    inputs = fit(KNOWN)
    wanted = inputs.transform({name: [cell] * 2 for name, cell in row.items()})[:1]
    for form in (row, pd.DataFrame([row]), np.array([[row[name] for name in KNOWN]], object)):
        np.testing.assert_array_equal(inputs.transform(form), wanted)
