"""What columns are taken to mean, and that frames of every make encode alike."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranvier.features import ColumnError, Hints, Schema, as_table, infer_schema
from ranvier.features.containers import lone_row
from ranvier.features.schema import CategoryColumn, DateColumn, IgnoredColumn, NumberColumn
from ranvier.serialization.typed_json import from_json, to_json

THIRTY = [str(i * 7 % 31) for i in range(30)]


def column_of(cells, name="x", hints=None, **others):
    """As if from a file of text."""
    table = replace(as_table({name: cells, **others}), has_nulls=False)
    return infer_schema(table, hints).columns[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2.5 ", "#N/A", ""], NumberColumn("x")),
        (["1,5", "2", "1.234,25"], NumberColumn("x", ",")),
        (["1,234.5", "2"], NumberColumn("x")),
        (["$1.50", "$20", "?"], NumberColumn("x", ".", "$")),
        (["1,5 kg", "20 kg"], NumberColumn("x", ",", "kg")),
        (["00501", "98178", "98178"], CategoryColumn("x", ("98178", "00501"))),
        (["TRUE", "false", "True"], CategoryColumn("x", ("true", "false"))),
        (
            ["é", "e\N{COMBINING ACUTE ACCENT} ", "NA", None, "b"],
            CategoryColumn("x", ("", "é", "b")),
        ),
        (["2024-01-02", "3 Feb 2024", ""], DateColumn("x")),
        (["01/02/2024", "31/01/2024"], DateColumn("x", "day_first")),
        (["01/02/2024", "01/31/2024"], DateColumn("x", "month_first")),
        (["", "n/a"], IgnoredColumn("x", "empty")),
        (["a", "a"], IgnoredColumn("x", "constant")),
        (["1", "1.0"], IgnoredColumn("x", "constant")),
        (["1", "1", ""], NumberColumn("x")),
        ([f"user{i}" for i in range(30)], IgnoredColumn("x", "identifier")),
    ],
)
def test_what_text_means(cells, expected):
    assert column_of(cells) == expected


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Id", "ignored"), ("user_id", "ignored"), ("PassengerId", "ignored"), ("paid", "number")],
)
def test_distinct_whole_numbers_are_identifiers_only_by_name(name, kind):
    assert column_of(THIRTY, name).kind == kind


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*THIRTY, "twelve", "3"], "'twelve' in data row 31, among numbers"),
        (["1", "2", "oops"], "'oops' in data row 3"),
        (THIRTY + ["unknown"] * 60, r"'unknown' in data row 31 \(and 59 more\)"),
        (["1.5"] * 1000 + ["1,5"], "'1,5' in data row 1001"),
        (["2024-01-01", "2024-01-02", "soon"], "'soon' in data row 3, among dates"),
    ],
)
def test_a_stray_word_is_reported_with_its_row(cells, message):
    with pytest.raises(ColumnError, match=message):
        column_of(cells)
    assert column_of(cells, hints=Hints(categorical=["x"])).kind == "category"


def test_numbers_among_many_words_become_categories_aloud():
    notes = []
    schema = infer_schema(as_table({"doors": ["2", "3", "4", "5more"] * 9}), note=notes.append)
    assert schema.columns[0].kind == "category"
    assert "'5more' in data row 4" in notes[0]


def test_an_ambiguous_comma_is_settled_by_evidence_or_refused():
    cells = ["1,234", "12,500"]
    with pytest.raises(ColumnError, match=r"'1,234' in data row 1.*decimals or thousands"):
        column_of(cells)
    assert column_of(cells, other=["0,5", "1"]).decimal == ","
    assert column_of(cells, other=["0.5", "1"]).decimal == "."
    assert column_of(cells, hints=Hints(decimal=",")).decimal == ","
    assert infer_schema(replace(as_table({"x": cells}), delimiter=";")).columns[0].decimal == ","
    assert column_of(["1.234", "12.500"], other=["0,5", "1"]).decimal == ","
    assert column_of(["1.5", "2"], other=["0,5", "1"]).decimal == "."


def test_an_ambiguous_date_is_settled_by_evidence_or_refused():
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(ColumnError, match=r"'01/02/2024' in data row 2.*day or the month"):
        column_of(cells)
    assert column_of(cells, other=["1/31/2024", "1/1/2024"]).order == "month_first"
    assert column_of(cells, hints=Hints(date_order="day_first")).order == "day_first"


def test_categories_come_from_the_training_rows_alone():
    table = as_table({"x": ["a", "b", "b", "held out"]})
    schema = infer_schema(table, rows=np.arange(3))
    assert schema.encode(table).codes.ravel().tolist() == [2, 1, 1, 0]


COLUMNS = {
    "size": [1.5, None, 3.0],
    "count": [1, None, 3],
    "town": ["Ås", None, "Ås"],
    "member": [True, False, True],
    "joined": [date(1970, 1, 2), date(1970, 1, 3), None],
    "seen": [datetime(1970, 1, 1, 1), None, datetime(1970, 1, 1, 2)],
}
MAKES = {
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas, objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dict": dict,
    "rows": lambda columns: list(zip(*columns.values(), strict=True)),
    "array": lambda columns: np.array(list(columns.values()), dtype=object).T,
    "text": lambda columns: replace(
        as_table({name: list(map(str, cells)) for name, cells in columns.items()}), has_nulls=False
    ),
}


@pytest.mark.parametrize("make", MAKES)
def test_every_make_of_table_encodes_alike(make):
    data = MAKES[make](COLUMNS)
    schema = infer_schema(as_table(data, list(COLUMNS)))
    assert schema == infer_schema(as_table(COLUMNS))
    numbers, codes, _ = schema.encode(data)
    expected = [[1.5, 1, 86400, 3600], [np.nan, np.nan, 172800, np.nan], [3, 3, np.nan, 7200]]
    np.testing.assert_array_equal(numbers, expected)
    assert codes.tolist() == [[1, 1], [2, 2], [1, 1]]
    assert from_json(Schema, to_json(schema)) == schema


def test_a_frame_may_declare_numbers_to_be_categories():
    frame = pd.DataFrame({"x": pd.Categorical([7, 3, 7])})
    assert infer_schema(as_table(frame)).columns == (CategoryColumn("x", ("7", "3")),)


def test_codes_that_a_frame_made_numbers_of_still_match():
    schema = Schema((CategoryColumn("zip", ("00501", "98178", "")),))
    codes = schema.encode(pd.DataFrame({"zip": [501, 98178, None, 7]})).codes
    assert codes.ravel().tolist() == [1, 2, 3, 0]


def test_columns_are_found_by_name():
    schema = Schema((NumberColumn("a"), NumberColumn("price"), IgnoredColumn("id", "identifier")))
    assert schema.encode({"extra": [0], "Price ": [2], "a": [1]}).numbers.tolist() == [[1, 2]]
    with pytest.raises(ColumnError, match="no column 'price': did you mean 'prize'"):
        schema.encode({"a": [1], "prize": [2]})
    with pytest.raises(ColumnError, match="'cheap' in data row 1, where a number is expected"):
        schema.encode({"a": [1], "price": ["cheap"]})
    with pytest.raises(ValueError, match="2 columns, and 3 are expected"):
        schema.encode(np.ones((1, 2)))
    with pytest.raises(ValueError, match="2-D array"):
        schema.encode([1, 2, 3])


CELLS = st.sampled_from(
    ["", "NA", "1", "01", "2.5", "2,5", "1,234", "inf", "$3", "a", "1/2/2024", "13/2/2024"]
) | st.text(max_size=3)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6))
def test_any_text_is_refused_by_name_or_encodes_the_same_row_by_row(rows):
    table = as_table(rows)
    try:
        schema = infer_schema(table)
    except ColumnError as error:
        assert error.column in table.columns
        assert "pass Hints(" in str(error)
        return
    whole = schema.encode(table)
    for index, row in enumerate(rows):
        alone = schema.encode([row])
        np.testing.assert_array_equal(alone.numbers[0], whole.numbers[index])
        np.testing.assert_array_equal(alone.codes[0], whole.codes[index])


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["0:05", "9:30 PM", "12:00:01 am", "#N/A"], [300, 77_400, 1, np.nan]),
        (["37:10:05.5", "-0:30", "2 days 01:00:00"], [133_805.5, -1800, 176_400]),
        ([time(9, 30), time(23, 59, 59), None], [34_200, 86_399, np.nan]),
        ([timedelta(hours=26), timedelta(minutes=-1)], [93_600, -60]),
    ],
)
def test_times_of_day_and_durations_are_seconds(cells, seconds):
    table = as_table({"x": cells})
    np.testing.assert_array_equal(infer_schema(table).encode(table).numbers[:, 0], seconds)


def test_one_row_of_arrow_string_views():
    schema = Schema((CategoryColumn("x", ("a", "b")),))
    row = pa.table({"x": pa.array(["b"], pa.string_view())})
    assert schema.encode_row(lone_row(row, ["x"])).codes.tolist() == [[2]]
