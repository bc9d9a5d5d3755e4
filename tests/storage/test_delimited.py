"""CSV files as people have them."""

import csv
import gzip
import io
import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranvier.features import ColumnError, Hints, infer_schema
from ranvier.storage import delimited
from ranvier.storage.source import ReadOptions
from tests.storage.reading import read_table

CLEAN = 'size,zip,town\n1.5,00501,"Ås, N"\n2.25,98178,Bø\n,00501,Bø\n'
GERMAN = "size;zip;town\n1,5;00501;Ås, N\n2,25;98178;Bø\n#N/A;00501;Bø\n"
SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title": "Towns, by size\n\n" + CLEAN,
    "a title wider than the table": "Towns, by size, by zip, by name\nToday\n" + CLEAN,
    "the header again": CLEAN.replace("\n2", "\n\ufeffsize,zip,town\n2"),
    "padded title": "Towns,,\n,,\nExported,today,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n2", "\n\n   \n,,\n2") + "\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "padded cells": CLEAN.replace(",0", ",  0").replace("Bø", " Bø ").replace("zip", " zip "),
    "no-break spaces": CLEAN.replace(" N", "\N{NO-BREAK SPACE}N"),
    "tabs": GERMAN.replace(";", "\t"),
    "semicolons and decimal commas": GERMAN,
    "all that below a title": "Städte, 2024\n\n" + GERMAN,
    "Excel's sep line": "sep=;\n" + GERMAN,
    "a row of units": CLEAN.replace("\n", "\nkm2,-,\n", 1),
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
    numbers, codes, _ = schema.encode(table)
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
        ('a\tb\n"Heat" review\t1\n"x\t2\n', {"a": ['"Heat" review', '"x'], "b": ["1", "2"]}),
        ("a\tb\nw,x,y,z\t1\nz,y,x,w\t2\n", {"a": ["w,x,y,z", "z,y,x,w"], "b": ["1", "2"]}),
        ("A, b\na;b\nw,x,y;1\ny,x,w;2\n", {"a": ["w,x,y", "y,x,w"], "b": ["1", "2"]}),
        ("a,b\nx|y|z,1\nx|y|z,2\nx\n", {"a": ["x|y|z", "x|y|z", "x"], "b": ["1", "2", ""]}),
        (
            '  a    b\n 1.5  "x y"\n-2 \tz \n1   2\n',
            {"a": ["1.5", "-2", "1"], "b": ["x y", "z", "2"]},
        ),
        ("a b\n1 2\n", {"a": ["1"], "b": ["2"]}),
        ("a b c d e\nv w x y z\n", dict(zip("abcde", map(list, "vwxyz"), strict=True))),
        (",a\n0,1.5\n1,2\n", {"Unnamed: 0": ["0", "1"], "a": ["1.5", "2"]}),
        (",Title\na,b\n0,1\n", {"a": ["0"], "b": ["1"]}),
        ("Title\na  b\nx  2\ny  3\n", {"a": ["x", "y"], "b": ["2", "3"]}),
        ("a,b,c\nx,1\ny,2\n", {"a": ["x", "y"], "b": ["1", "2"], "c": ["", ""]}),
        ("# Saved by NumPy, today\n# a b\n1 2\n", {"a": ["1"], "b": ["2"]}),
        ('a b c\td\n1 2  3\t"x y"\n', {"a": ["1"], "b": ["2"], "c": ["3"], "d": ["x y"]}),
        ('a,b\n "x, y",1\n', {"a": ["x, y"], "b": ["1"]}),
        ("a,b\n-,Al\n1,Bo\n", {"a": ["-", "1"], "b": ["Al", "Bo"]}),
        ("a,b\n?,\n1,2\n", {"a": ["?", "1"], "b": ["", "2"]}),
        ("net weight\n3 kg\n4 kg\n", {"net weight": ["3 kg", "4 kg"]}),
        ('a,b\n"x \\"y\\", z",\\N\n"C:\\\\",1\n', {"a": ['x "y", z', "C:\\"], "b": ["\\N", "1"]}),
        ('a,b\n"C:\\",1\n"D:\\",2\n', {"a": ["C:\\", "D:\\"], "b": ["1", "2"]}),
        ('a, b\n1,  "x, ""y"""\n2, "" \n', {"a": ["1", "2"], "b": ['x, "y"', ""]}),
        ('a,b\n"12, Main St\nLeeds",5\n', {"a": ["12, Main St\nLeeds"], "b": ["5"]}),
        ("a,b\n1,\n2,\n3,\n4,x\n", {"a": ["1", "2", "3", "4"], "b": ["", "", "", "x"]}),
    ],
)
def test_what_might_mislead_a_sniffer(read, content, expected):
    assert cells_of(read(content)) == expected


LONG = "a,b\n" + "1,2\n" * 75_000  # More than the first piece.


def test_quotes_may_first_appear_late(read):
    assert read(LONG + '"x,""y""",3\n').columns["a"][-1] == 'x,"y"'
    assert read(LONG + '"x,\\"y\\"",3\n').columns["a"][-1] == 'x,"y"'
    assert read(LONG + '"Heat" review,3\n').columns["a"][-1] == '"Heat" review'


def test_a_delimiter_can_be_named(read):
    expected = {"a,b": ["1,2"], "c": ["3"]}
    assert cells_of(read("a,b:c\n1,2:3\n", delimiter=":")) == expected
    assert cells_of(read("a,b   c\n1,2 3\n", delimiter="space")) == expected
    assert cells_of(read("a,b\tc\n1,2\t3\n", delimiter="\\t")) == expected
    with pytest.raises(ValueError, match="one ASCII character"):
        read("a::b\n1::2\n", delimiter="::")


IRIS = "5.1,3.5,1.4,setosa\n4.9,3.0,1.4,setosa\n7.0,3.2,4.7,versicolor\n"
NOTED = {
    "'5.1', '3.5', '1.4', ..., which look like data.*header=False": IRIS,
    "'low', 'big', which look like data": "low,big\nlow,small\nhigh,big\n",
    "skipped 2 lines above the table .* 'Towns'": "Towns\nToday\n\n" + CLEAN,
    "row 2 .* only 2 of 3 cells, and no line end": "a,b,c\n1,2,3\n4,5",
    "row 75001 .* only 1 of 2 cells, and no line end": LONG + "1",
    "row 2 .* only 1 of 3 cells: short rows": "a,b,c\n1,2,3\n4\n1,2,3\n4,5\n1,2,3",
    "joins lines 2 to 4 ": 'a,b\nx,"big\nx,y\nx,pipe 3"\nx,y\n',
    "joins lines 3 to 4 ": 'a,b\nx,y\nx,"big\nx,pipe 3"',
    "below the header .* units: 'kg', '°C'": "a,b,c\nkg,°C,\n1,2.5,x\n",
    "below the header .* units: '-', '-'": "a,b,c\n-,-,\n1,2.5,x\n",
    "row 75001 .* repeats the header": LONG + "a,b\n1,2\na,b\n",
    "one column 'a:b'.*delimiter": "a:b\n1:2\n",
}


@pytest.mark.parametrize("message", NOTED)
def test_a_doubt_is_noted_once(read, message):
    notes = []
    read(NOTED[message], note=notes.append)
    assert len(notes) == 1
    assert re.search(message, notes[0])


@pytest.mark.parametrize(
    "content",
    [
        "2019,2020,2021,kind\n5,6,7,a\n8,9,3,b\n",
        "400.5,401.0,401.5,fat\n0.2,0.3,0.4,12\n0.5,0.1,0.2,30\n",
        "0,1,2,y\n0,1,2,a\n3,4,1,b\n",
        'a,b\n1,"two\nlines"\n\n  \n2,x',
    ],
)
def test_sound_files_get_no_note(read, content):
    read(content, note=pytest.fail)


REFUSED = {
    "is empty": "",
    "line of over 2,000,000": "a,b\n" + "x" * 3_000_000,
    "data row 75001 .* more cells": LONG + "1,2,3\n",
    "no rows of data": "a,b\n\n",
    "more than one column is called 'a'": "a,b,a\n1,2,3\n",
    "data row 3 .* more cells than the header": "a,b\n1,2\n1,2\n1,2,3\n1,2\n",
    "data row 75001 .* '4' is one too many": LONG + "1,2,,4\n",
    "quote.* never closes": 'a,b\n1,2\n"x,2\n1,2\n',
    "line 75002 .* never closes": LONG + '"x,2\n1,2\n',
    "line 3 .* never closes": 'a,b\n1,2\n1,"cut sho',
    "line 1 .* never closes": '"' + LONG,
    "joins lines 3 to 6 ": 'a,b,c\n1,x,2\n1,"big,2\n1,x,2\n1,x,2\n1,pipe 3",2\n1,x,2\n',
    "joins lines 2 to 3 ": 'a,b,c\n1,"big,x\n2,y,pipe 3"\n1,x,2\n',
    "joins lines 75002 to 75004 ": LONG + '"big,1\nx,2\n"a, b",3\n',
    "a row of 5,001 cells among rows of 2": "a,b\n1,2\n" + "1," * 5000 + "\n1,2\n",
    "is ARFF": "% Votes\n\n@RELATION vote\n@attribute a {n,y}\n@data\nn,y\n",
    "is JSON": '{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n',
    "is LIBSVM": "1 1:0.5 3:2\n-1 2:1 3:1e-3\n",
    "'1', '1', 'a', which look like data.*header=False": "1,1,a\n2,3,b\n",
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


ROW = st.lists(st.just("") | CELL, min_size=1, max_size=3).map(lambda row: ["x", *row[1:]])


@settings(max_examples=60)
@given(st.lists(ROW, max_size=20), st.integers(1, 60))
def test_short_rows_and_line_breaks_in_pieces_of_any_size(tmp_path_factory, rows, size):
    rows, text = [["x", "y", "z"]] * 4 + rows, io.StringIO()
    csv.writer(text).writerows([("a", "b", "c"), *rows])
    path = tmp_path_factory.getbasetemp() / "short.csv"
    path.write_bytes(text.getvalue().encode())
    with mock.patch.multiple(delimited, FIRST_PIECE=size, PIECE=size, ROWS_SEARCHED_FOR_HEADER=4):
        columns = cells_of(read_table(path))
    assert list(zip(*columns.values(), strict=True)) == [(*row, "", "")[:3] for row in rows]


def meaning(path):
    try:
        table = read_table(path, choose_numbers=lambda start: ["whole", "part", "large"])
        schema = infer_schema(table, Hints(categorical=["code"]))
    except ColumnError as error:
        return str(error)
    return schema, repr([part.tolist() for part in schema.encode(table)[:2]])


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
    for ours, theirs in zip(schema.encode(table)[:2], from_pandas[:2], strict=True):
        assert ours.size
        np.testing.assert_allclose(ours, theirs, rtol=1e-14)
