"""CSV files as people have them."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranvier.features import ColumnError, Hints, infer_schema
from ranvier.storage import delimited
from ranvier.storage.source import ReadOptions
from ranvier.storage.tables import read_table

CLEAN = 'size,zip,town\n1.5,00501,"Ås, N"\n2.25,98178,Bø\n,00501,Bø\n'
GERMAN = "size;zip;town\n1,5;00501;Ås, N\n2,25;98178;Bø\n#N/A;00501;Bø\n"
SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title": "Towns, by size\n\n" + CLEAN,
    "padded title": "Towns,,\n,,\nExported,today,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n2", "\n\n   \n,,\n2") + "\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "padded cells": CLEAN.replace(",0", ",  0").replace("Bø", " Bø ").replace("zip", " zip "),
    "no-break spaces": CLEAN.replace(" N", "\N{NO-BREAK SPACE}N"),
    "tabs": GERMAN.replace(";", "\t"),
    "semicolons and decimal commas": GERMAN,
    "all that below a title": "Städte, 2024\n\n" + GERMAN,
    "Excel's sep line": "sep=;\n" + GERMAN,
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, ReadOptions(**options))

    return read


def cells_of(table):
    return {name: cells.tolist() for name, cells in table.columns.items()}


@pytest.mark.parametrize("spelling", SAME_TABLE)
def test_each_spelling_gives_the_same_table(read, spelling):
    table = read(SAME_TABLE[spelling])
    schema = infer_schema(table)
    assert schema.names == ["size", "zip", "town"]
    assert [each.categories for each in schema.categoricals] == [
        ("00501", "98178"),
        ("Bø", "Ås, N"),
    ]
    numbers, codes = schema.encode(table)
    np.testing.assert_array_equal(numbers.ravel(), [1.5, 2.25, np.nan])
    assert codes.tolist() == [[1, 2], [2, 1], [1, 1]]


def test_gzip_other_encodings_and_odd_names(read):
    expected = cells_of(read(CLEAN))
    assert cells_of(read(gzip.compress(CLEAN.encode()), "a=1 [x].CSV.GZ")) == expected
    assert cells_of(read(CLEAN.encode("utf-16"), encoding="utf-16")) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Title\na;b\n1,5;2,5\n3,5;4,5\n", {"a": ["1,5", "3,5"], "b": ["2,5", "4,5"]}),
        ("a,b\n'90s,1\n80s',2\n", {"a": ["'90s", "80s'"], "b": ["1", "2"]}),
        ("a,b\nx;y;z,1\nx|y|z,2\n", {"a": ["x;y;z", "x|y|z"], "b": ["1", "2"]}),
        (",a,b\n0,1,2\n", {"Unnamed: 0": ["0"], "a": ["1"], "b": ["2"]}),
        ("a,b,c\n1,2,3\n4\n", {"a": ["1", "4"], "b": ["2", ""], "c": ["3", ""]}),
        ("0,1,y\n0.5,1.5,2\n", {"0": ["0.5"], "1": ["1.5"], "y": ["2"]}),
        ("a,b\n1,\n2,\n3,\n4,x\n", {"a": ["1", "2", "3", "4"], "b": ["", "", "", "x"]}),
    ],
)
def test_what_might_mislead_a_sniffer(read, content, expected):
    assert cells_of(read(content)) == expected


LONG = "a,b\n" + "1,2\n" * 75_000  # More than the first piece.


def test_quotes_may_first_appear_late(read):
    assert read(LONG + '"x,""y""",3\n').columns["a"][-1] == 'x,"y"'


REFUSED = {
    "is empty": "",
    "line of over 2,000,000": "a,b\n" + "x" * 3_000_000,
    "data row 75001 .* more cells": LONG + "1,2,3\n",
    "no rows of data": "a,b\n\n",
    "more than one column is called 'a'": "a,b,a\n1,2,3\n",
    "data row 3 .* more cells than the header": "a,b\n1,2\n1,2\n1,2,3\n1,2\n",
    "75002.*Columns": LONG + "1,2,3,4\n",
    "quote.* never closes": 'a,b\n1,2\n"x,2\n1,2\n',
    "never closes, near line 75002": LONG + '"x,2\n1,2\n',
    "not utf-8 text": CLEAN.encode("latin-1"),
    "the limit is 10,000": ("x," * 10_000 + "x\n") * 2,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_broken_file_is_refused_in_one_line(read, message):
    with pytest.raises(ValueError, match=message) as refusal:
        read(REFUSED[message])
    assert "\n" not in str(refusal.value)


def test_a_damaged_gzip_is_refused(read):
    packed = gzip.compress(CLEAN.encode())
    with pytest.raises(ValueError, match="truncated"):
        read(packed[:-9], "t.csv.gz")
    with pytest.raises(ValueError, match="CRC"):
        read(packed[:-8] + bytes(4) + packed[-4:], "t.csv.gz")


CELL = st.text("ab1 ,;\t|\"'#\né", max_size=5).map(lambda text: f"x{text}x")


@settings(max_examples=40)
@given(st.lists(st.tuples(CELL, CELL, CELL), min_size=2, max_size=6), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_reads_back(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("a", "b", "c"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert cells_of(read_table(path)) == dict(
        zip("abc", map(list, zip(*rows, strict=True)), strict=True)
    )


@pytest.fixture
def small_pieces(monkeypatch):
    """So that a small file is read as a large one is."""

    def shrink():
        monkeypatch.setattr(delimited, "FIRST_PIECE", 1)
        monkeypatch.setattr(delimited, "ROWS_SEARCHED_FOR_HEADER", 4)
        monkeypatch.setattr(delimited, "PIECE", 40)

    return shrink


def test_pieces_end_where_rows_end(read, small_pieces):
    rows = [f'{i},5" pipe' if i % 7 == 5 else f'{i},"one\n""two""\nthree"' for i in range(40)]
    small_pieces()
    table = read("a,b\n0,x\n0,x\n0,x\n0,x\n" + "\n".join(rows))
    assert table.columns["a"].tolist()[4:] == list(range(40))
    expected = ['5" pipe' if i % 7 == 5 else 'one\n"two"\nthree' for i in range(40)]
    assert table.columns["b"].tolist()[4:] == expected
    assert table.row_numbers.tolist() == list(range(1, 45))


def meaning(path):
    try:
        table = read_table(path, choose_numbers=lambda start: ["whole", "part", "large"])
        schema = infer_schema(table, Hints(categorical=["code"]))
    except ColumnError as error:
        return str(error)
    return schema, repr([part.tolist() for part in schema.encode(table)])


ODD = ["", "NA", "na", " - ", "007", " 08", "1_0", "1,5", "1,234", "(3)", "1e3", "-inf", "+.5", "x"]
ODD += ["+-1", "0x10", "1e", "1.", "1e999", "nan(1)", "true", "1 2", "\N{FULLWIDTH DIGIT ONE}"]


@pytest.mark.parametrize("odd", ODD)
def test_a_large_file_means_what_a_small_one_does(tmp_path, small_pieces, odd):
    rows = [[i % 5, i / 8, f"{i % 3}.0", f"{i + 1},500"] for i in range(12)]
    rows[9][:2] = odd, odd
    with (path := tmp_path / "t.tsv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t").writerows([["whole", "part", "code", "large"], *rows])
    expected = meaning(path)
    small_pieces()
    assert meaning(path) == expected


def test_floats_survive_the_quick_path_exactly(read, small_pieces):
    chance = np.random.default_rng(0)
    numbers = chance.normal(size=30) * 10.0 ** chance.integers(-300, 300, 30)
    small_pieces()
    table = read("x,y\n" + "".join(f"{number!r},a\n" for number in numbers.tolist()))
    assert table.columns["x"].tolist() == numbers.tolist()


def test_a_file_without_a_header(read):
    assert cells_of(read("1,2\n3,4\n", header=False)) == {"x0": ["1", "3"], "x1": ["2", "4"]}


@pytest.mark.parametrize("name", ["credit_g", "hypothyroid"])
def test_a_real_table_encodes_as_pandas_reads_it(real_data, name):
    path = real_data / f"tabular/{name}.csv.gz"
    table = read_table(path)
    schema = infer_schema(table)
    from_pandas = schema.encode(pd.read_csv(path))
    for ours, theirs in zip(schema.encode(table), from_pandas, strict=True):
        assert ours.size
        np.testing.assert_allclose(ours, theirs, rtol=1e-14)
