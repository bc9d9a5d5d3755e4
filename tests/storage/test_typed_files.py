"""Parquet, workbooks and NumPy's files, as other programs write them."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ranvier.features import as_table, infer_schema
from ranvier.storage import parquet
from ranvier.storage.source import ReadOptions
from tests.storage.reading import read_table

FRAME = pd.DataFrame(
    {
        "size": [1.5, None, 3.25, 1.234],
        "count": pd.array([1, 2, None, 4], "Int64"),
        "zip": ["00501", "98178", "00501", None],
        "member": [True, False, True, True],
        "seen": pd.to_datetime(["1970-01-02 00:00", None, "2024-02-29 12:30", "2001-01-01 00:00"]),
    },
    index=[7, 3, 5, 1],
)
WRITERS = {
    "t.csv": lambda path: FRAME.to_csv(path, index=False),
    "t.tsv.gz": lambda path: FRAME.to_csv(path, index=False, sep="\t"),
    "it's [1]*.parquet": FRAME.to_parquet,
    "polars.parquet": lambda path: pl.from_pandas(FRAME).write_parquet(path),
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=7),
    "t.npz": lambda path: np.savez(
        path,
        size=FRAME["size"],
        count=FRAME["count"].astype(float),
        zip=FRAME.zip.fillna("").to_numpy(str),
        member=FRAME.member,
        seen=FRAME.seen,
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_numbers_and_codes(tmp_path, name):
    WRITERS[name](tmp_path / name)
    table = read_table(tmp_path / name)
    schema = infer_schema(table)
    assert schema.names == list(FRAME)
    numbers, codes, _ = schema.encode(table)
    expected = [
        [1.5, np.nan, 3.25, 1.234],
        [1, 2, np.nan, 4],
        [86400, np.nan, 1709209800, 978307200],
    ]
    np.testing.assert_array_equal(numbers.T, expected)
    assert codes.T.tolist() == [[1, 3, 1, 2], [1, 2, 1, 1]]


@pytest.mark.parametrize("name", list(WRITERS)[1:])
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    sound, chance = path.read_bytes(), np.random.default_rng(0)
    path.write_bytes(sound[: len(sound) // 2])
    with pytest.raises(ValueError, match=path.suffix):
        read_table(path)
    for place in chance.integers(len(sound), size=8):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 16]) + sound[place + 1 :])
        try:
            assert len(read_table(path)) <= 4
        except ValueError as error:
            assert path.name in str(error)


def test_parquet_in_blocks_with_every_type(tmp_path, monkeypatch):
    columns = {
        "long": [1, 2, 2**60 + 1, None, 5],
        "money": [Decimal("1.10")] * 4 + [None],
        "day": [date(1970, 1, 2)] * 5,
        "zoned": pa.array([datetime(1970, 1, 1, 3)] * 5, pa.timestamp("ms", "Asia/Tokyo")),
        'a "list"': [[1, 2]] * 5,
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=3)
    monkeypatch.setattr(parquet, "CELLS_IN_A_BLOCK", 10)
    table = read_table(tmp_path / "t.parquet")
    assert table.row_numbers.tolist() == [1, 2, 3, 4, 5]
    assert table.columns["long"].tolist() == ["1", "2", str(2**60 + 1), "", "5"]
    np.testing.assert_array_equal(table.columns["money"], [1.1] * 4 + [np.nan])
    assert table.columns["day"][4] == np.datetime64("1970-01-02")
    assert table.columns["zoned"][4] == np.datetime64("1970-01-01T03")
    assert table.columns['a "list"'][4] == "[1, 2]"


def test_a_workbook_with_sheets_titles_and_errors(tmp_path):
    book, notes = openpyxl.Workbook(), []
    book.active.append(["A cover page"])
    for title in ("Sales", "Other"):
        sheet = book.create_sheet(title)
        for row in [["Report"], [], ["x", 2024], [1.234, title], [], ["#N/A", "1,5"], [2, "=1+"]]:
            sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    table = read_table(path, ReadOptions(note=notes.append))
    np.testing.assert_array_equal(table.columns["x"], [1.234, np.nan, 2])
    assert table.columns["2024"].tolist()[:2] == ["Sales", "1,5"]
    assert "'Sales' is read" in notes[0]
    assert read_table(path, ReadOptions(sheet="Other")).columns["2024"][0] == "Other"
    with pytest.raises(ValueError, match="no sheet 'other': it has 'Sheet', 'Sales'"):
        read_table(path, ReadOptions(sheet="other"))


def test_a_matrix_is_numbered_columns(tmp_path):
    np.savez(tmp_path / "t.npz", X=np.eye(2), y=[["a"], ["b"]])
    columns = read_table(tmp_path / "t.npz").columns
    expected = {"x0": [1, 0], "x1": [0, 1], "y": ["a", "b"]}
    assert {name: cells.tolist() for name, cells in columns.items()} == expected


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([print, None])}, "pickled objects"),
        ({"x": np.eye(3), "y": [1, 2]}, r"'x' \(3, 3\), 'y' \(2,\)"),
        ({"x": np.zeros((1, 10_001))}, "the limit is 10,000"),
        ({}, "it has none"),
    ],
)
def test_arrays_that_are_no_table(tmp_path, arrays, message):
    np.savez(tmp_path / "t.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "t.npz")


def test_parquet_as_spark_and_databases_write_it(tmp_path):
    columns = {
        "until": [datetime(9999, 12, 31), None, datetime(1, 1, 1)],
        "code": pa.array([10**30, 10**30 + 1, None], pa.decimal128(38, 0)),
        "padded": pa.array([2**60, 2**60 + 1, None], pa.decimal128(38, 18)),
        "count": pa.array([7, None, -1], pa.decimal128(38, 0)),
    }
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True)
    read = read_table(path).columns
    assert read["until"].tolist() == columns["until"]
    assert read["code"].tolist() == [str(10**30), str(10**30 + 1), ""]
    assert read["padded"].tolist() == [str(2**60), str(2**60 + 1), ""]
    np.testing.assert_array_equal(read["count"], [7, np.nan, -1])


def test_parquet_with_the_most_columns(tmp_path):
    names = [f"c{place}" for place in range(10_000)]
    pq.write_table(pa.table([pa.array([0.5])] * 10_000, names), tmp_path / "t.parquet")
    assert list(read_table(tmp_path / "t.parquet").columns) == names


def test_a_sheet_with_a_row_of_units_keeps_its_numbers(tmp_path):
    book, notes = openpyxl.Workbook(), []
    for row in [["mass", "kind"], ["kg"], [1.234, "a"], [2, "b"]]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    assert read_table(path, ReadOptions(note=notes.append)).columns["mass"].tolist() == [1.234, 2]
    assert "units: 'kg'" in notes[0]


def test_parquet_means_what_its_frame_does(tmp_path):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(["1", "2", "3"] * 2),
            "region": ["NA", "None", None] * 2,
            "seen": pd.date_range("2024-03-09", periods=6, tz="America/New_York"),
            "wait": pd.to_timedelta([1, 2, 3, 4, 5, None], "h"),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    assert infer_schema(read_table(tmp_path / "t.parquet")) == infer_schema(as_table(frame))
