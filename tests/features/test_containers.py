"""A value means the same in any container, alone or in any batch."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranvier.data.loading import DataFile, as_dataset
from ranvier.data.matching import blocks_to_predict
from ranvier.features import EmbeddedInputs, Hints, infer_schema
from ranvier.features.containers import as_table
from ranvier.messages import ignore

NEW_YORK = ZoneInfo("America/New_York")
MOMENTS = [datetime(2022, month, 27, 9 + month, 30) for month in (1, 4, 7, 12)]
DAYS = [date(1969, 12, 31), date(2022, 1, 27), date(2024, 2, 29)]
SPANS = [timedelta(minutes=59), timedelta(days=2, seconds=1.5), timedelta(hours=-1), timedelta(3)]


def seconds(moment):
    return (moment - datetime(1970, 1, 1)).total_seconds()


class Kind(NamedTuple):
    arrow: pa.DataType
    values: list
    numbers: list | None = None
    """What the values mean, unless they are categories."""
    declared: bool = False


KINDS = {
    "floats": Kind(pa.float64(), [1.234, -0.1, 1e20, 5.0], [1.234, -0.1, 1e20, 5]),
    "short_floats": Kind(pa.float32(), [0.1, 2.5, 7.0], [0.1, 2.5, 7]),
    "integers": Kind(pa.int16(), [0, -3, 1200], [0, -3, 1200]),
    "decimals": Kind(pa.decimal128(9, 2), [Decimal("1.10"), Decimal("-250.00")], [1.1, -250]),
    "prices": Kind(pa.string(), ["$1,200.50", "$(5.00)", "$-", "$3.25"], [1200.5, -5, 0, 3.25]),
    "days": Kind(pa.date32(), DAYS, [(day - date(1970, 1, 1)).days * 86_400 for day in DAYS]),
    "date_digits": Kind(pa.int64(), [19700102, 20220127], [86_400, 1_643_241_600]),
    "moments": Kind(pa.timestamp("ns"), MOMENTS, list(map(seconds, MOMENTS))),
    "zoned": Kind(
        pa.timestamp("us", "America/New_York"),
        [each.replace(tzinfo=NEW_YORK) for each in MOMENTS],
        [each.replace(tzinfo=NEW_YORK).timestamp() for each in MOMENTS],
    ),
    "clocks": Kind(pa.time64("us"), [time(0, 5), time(23, 59, 59)], [300, 86_399]),
    "spans": Kind(pa.duration("us"), SPANS, [each.total_seconds() for each in SPANS]),
    "towns": Kind(pa.string(), ["New York", "Ås", 'a "b", c', "7up"]),
    "flags": Kind(pa.bool_(), [True, False]),
    "zips": Kind(pa.string(), ["00501", "98178", "01002"]),
    "long_codes": Kind(pa.int64(), [1234567890123456000 + k for k in range(3)]),
    "longer_codes": Kind(pa.decimal128(38), [Decimal(10**30 + k) for k in range(3)]),
    "integer_codes": Kind(pa.int64(), [10, 20, -1], declared=True),
    "float_codes": Kind(pa.float32(), [0.1, 0.25, 3.0], declared=True),
    "day_codes": Kind(pa.date32(), DAYS, declared=True),
    "moment_codes": Kind(pa.timestamp("ns"), MOMENTS, declared=True),
    "span_codes": Kind(pa.duration("ns"), SPANS, declared=True),
}


def in_pandas(table):
    """NumPy's integers have no missing value, so pandas itself would round the long ones."""
    return table.to_pandas(integer_object_nulls="long_codes" in table.column_names)


def nullable(table):
    types = {pa.int16(): "Int16", pa.int64(): "Int64", pa.float32(): "Float32"}
    types |= {pa.float64(): "Float64", pa.bool_(): "boolean", pa.string(): "string"}
    return table.to_pandas(
        types_mapper={k: pd.api.types.pandas_dtype(v) for k, v in types.items()}.get
    )


def csv(table, folder):
    nullable(table).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


def parquet(table, folder):
    pyarrow.parquet.write_table(table, folder / "t.parquet")
    return folder / "t.parquet"


def workbook(table, folder):
    def cell(value):
        """As text, where a spreadsheet has no type that holds it."""
        is_long = isinstance(value, int | Decimal) and abs(value) > 1e15
        return str(value) if is_long or getattr(value, "tzinfo", None) else value

    book = openpyxl.Workbook()
    for row in [table.column_names, *(each.values() for each in table.to_pylist())]:
        book.active.append(list(map(cell, row)))
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


FILES = [csv, parquet, workbook]
CONTAINERS = {
    "pandas": in_pandas,
    "pandas, nullable": nullable,
    "pandas, Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, objects": lambda table: nullable(table).astype(object),
    "Polars": pl.from_arrow,
    "Arrow": lambda table: table,
    "lists": lambda table: table.to_pydict(),
    "series": lambda table: dict(nullable(table).items()),
    "records": lambda table: table.to_pylist(),
    "pandas' records": lambda table: in_pandas(table).to_dict("records"),
    "array": lambda table: nullable(table).to_numpy(object),
    "structured array": lambda table: in_pandas(table).to_records(index=False),
} | {write.__name__: write for write in FILES}


def held_in(container, table, folder):
    make = CONTAINERS[container]
    return make(table, folder) if make in FILES else make(table)


def table_of(names, picks):
    """A pick beyond a kind's values is a missing one. No row is blank, since `y` is filled."""
    columns = {
        name: pa.array([[*KINDS[name].values, *[None] * 5][p] for p in picks], KINDS[name].arrow)
        for name in names
    }
    return pa.table(columns | {"y": np.arange(len(picks)) / 2})


@settings(max_examples=250)
@given(
    names=st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=6, unique=True),
    fitted_on=st.sampled_from(list(CONTAINERS)),
    given_as=st.sampled_from(list(CONTAINERS)),
    picks=st.lists(st.integers(0, 4), min_size=1, max_size=5),
)
def test_a_value_means_the_same_anywhere(tmp_path_factory, names, fitted_on, given_as, picks):
    folder = tmp_path_factory.getbasetemp()
    hints = Hints([name for name in names if KINDS[name].declared])
    X = held_in(fitted_on, table_of(names, [0, 1, 2, 3, 4] * 3), folder)
    if CONTAINERS[fitted_on] in FILES:
        table = as_dataset(X, "y", task="regression", hints=hints).X
    else:
        table = as_table(X, [*names, "y"])
    inputs = EmbeddedInputs.fit(infer_schema(table, hints), table)
    schema, seen = inputs.schema, []

    X = held_in(given_as, table_of(names, picks), folder)
    if CONTAINERS[given_as] in FILES:
        (X,) = (block.X for block in blocks_to_predict(inputs, ["y"], DataFile(X), ignore))
    elif given_as == "array":
        X = X[:, : len(schema.columns)]
    inputs.transform(X, lambda encoded, cells: seen.append(encoded))

    numbers = dict(zip((each.name for each in schema.quantities), seen[0].numbers.T, strict=True))
    codes = dict(zip(schema.categoricals, seen[0].codes.T, strict=True))
    for name in names:
        kind = KINDS[name]
        if kind.numbers:
            expected = np.array([*kind.numbers, *[np.nan] * 5])[picks]
            np.testing.assert_allclose(
                numbers[name], expected, rtol=1e-7 * (name == "short_floats") + 1e-14
            )
        else:
            (column,) = (each for each in codes if each.name == name)
            trained = column.read(table.columns[name])
            assert len(column.categories) == len(set(trained)) == len(kind.values) + 1
            assert codes[column].tolist() == trained[picks].tolist()


TEXTS = ["b", None, "", " a", "NA", "é"] * 1000


@pytest.mark.parametrize(
    "column",
    [
        *(pd.Series(TEXTS, dtype=kind) for kind in (object, "string", "category")),
        pd.Series([*TEXTS, 2.5, True], dtype=object),
        pd.Series([*TEXTS, "\ud800"], dtype=object),
        pd.Series([3, 1] * 3000, dtype="category"),
        pd.Series([None] * 6000, dtype="string"),
        *(pl.Series(TEXTS, dtype=kind) for kind in (pl.String, pl.Categorical)),
        pa.chunked_array([TEXTS[:7], TEXTS[7:]]),
    ],
)
def test_a_long_column_is_read_as_a_short_one_is(column, monkeypatch):
    quickly = as_table({"x": column})
    monkeypatch.setattr("ranvier.features.containers._LONG", 10**9)
    slowly = as_table({"x": column})
    assert quickly.categorical == slowly.categorical
    np.testing.assert_array_equal(quickly.columns["x"], slowly.columns["x"], strict=True)
