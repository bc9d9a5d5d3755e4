"""What a model makes of values as people write them, in Python and on the command line."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from ranvier import AutoRegressor, ColumnError, MLPPipeline, MLPRegressor, load
from ranvier.features import as_table, infer_schema
from ranvier.features.schema import CategoryColumn, DateColumn, NumberColumn, Schema

pytestmark = pytest.mark.filterwarnings("ignore::ranvier.DriftWarning")

ROWS = 600
RANDOM = np.random.default_rng(0)
DAYS = pd.Timestamp("2022-01-01") + pd.to_timedelta(RANDOM.integers(0, 400, ROWS), "D")
SERIALS = (DAYS - pd.Timestamp("1899-12-30")).days
CENTS = RANDOM.integers(1, 99_999, ROWS)
HOURS = DAYS + pd.to_timedelta(RANDOM.integers(0, 24, ROWS), "h")
HOURS = HOURS.where(~HOURS.hour.isin([1, 2]), DAYS)  # Clocks change in these hours.


def seconds(moments):
    return (moments - pd.Timestamp(0)).total_seconds()


def fit(X, y):
    return AutoRegressor(effort="fast", random_state=0).fit(X, y)


@pytest.fixture(autouse=True)
def in_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


FORMS = {
    **{
        f"day {form}": (DAYS.strftime(form), seconds(DAYS))
        for form in ("%d.%m.%y", "%d-%m-%y", "%y-%m-%d", "%d%b%Y", "%A, %B %d, %Y")
    },
    "month": (DAYS.strftime("%Y-%m"), seconds(DAYS.to_period("M").to_timestamp())),
    "date": (DAYS.strftime("%Y%m%d").astype(int), seconds(DAYS)),
    "shipped": (DAYS.strftime("%Y%m%d").astype(int), seconds(DAYS)),
    "OrderDate": (SERIALS, seconds(DAYS)),
    "created_at": (seconds(HOURS).astype(int) * 1000, seconds(HOURS)),
    "seen_at": (SERIALS, seconds(DAYS)),
    "sold_at": (2 * SERIALS, 2 * SERIALS),
    "sales_to_date": (SERIALS, SERIALS),
    "time": (CENTS * 40_000 + 10**8, CENTS * 40_000 + 10**8),
    "update": (SERIALS, SERIALS),
    **{
        f"amount {form}": ([form.format(each / 100) for each in CENTS], CENTS / 100)
        for form in ("{}kg", "{:.2f}widgets", "USD {:.2f}", "{} EUR", "R$ {}", "Rs. {}", "{}%")
    },
    "whole": ([f"{each}cm" for each in CENTS], CENTS),
    "accounts": ([" $-   ", "$(5.00)", " $1,200.50 ", "($2.00)"] * 150, [0, -5, 1200.5, -2] * 150),
    "race": (["59:00", "1:01:00", "48:30"] * 200, [3540, 3660, 2910] * 200),
    "lap": (["1:02.5", "0:59.25"] * 300, [62.5, 59.25] * 300),
    "opens": (["23:30", "9:15:30"] * 300, [84_600, 33_330] * 300),
}


@pytest.fixture(scope="module")
def trained_on_forms(run, tmp_path_factory):
    folder, frame = (
        tmp_path_factory.mktemp("forms"),
        pd.DataFrame({k: v[0] for k, v in FORMS.items()}),
    )
    frame.assign(y=CENTS).to_csv(folder / "t.csv", index=False)
    result = run(f"train {folder}/t.csv --target y --hidden 2 --epochs 1 --out {folder}/m")
    assert result.exit_code == 0, result.stderr
    return frame, [infer_schema(as_table(frame)), load(folder / "m").inputs.schema]


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_numbers_and_dates(trained_on_forms, name):
    frame, schemas = trained_on_forms
    for schema in schemas:
        place = [column.name for column in schema.quantities].index(name)
        np.testing.assert_allclose(schema.encode(frame).numbers[:, place], FORMS[name][1], 1e-15)


@pytest.mark.parametrize(
    "cells",
    [
        ["12B", "14B", "3B"],
        ["A11", "A12", "A14"],
        ["500g", "250g", "1.5kg"],
        ["SKU 12", "SKU 13"],
        ["2009-10", "2010-11", "2011-12"],
        ["2022-11", "2022-12", "2022-13"],
        ["3.11.10", "3.12.11", "3.13.10"],
        ["Jan", "May", "June"],
    ],
)
def test_codes_stay_categories(cells):
    assert infer_schema(as_table({"x": cells * 9})).columns[0].kind == "category"


@pytest.mark.parametrize(
    ("categories", "cells", "codes"),
    [
        (("New York", "Bath"), ["new york", "NEW YORK", "New  York.", "York"], [1, 1, 1, 0]),
        (("us", "US"), ["us", "US", "Us"], [1, 2, 0]),
        (("10", "00501", "A1"), ["10.0", "501", "1e1", "a1"], [1, 2, 1, 3]),
        (("0.10000000149011612", "0.3"), [0.1, float(np.float32(0.3))], [1, 2]),
        (("2.1", "2.10"), ["2.10", "2.1", "2.100"], [2, 1, 0]),
        (("true", "false"), ["1", "0", "1.0", "2"], [1, 2, 1, 0]),
        (("1", "0"), [True, False], [1, 2]),
        ((str(2**60), str(2**60 + 1)), [2**60 + 1, None, 2**60 + 2], [2, 0, 0]),
        (("1643241600000000000",), np.array(["2022-01-27"], "M8[ns]"), [1]),
    ],
)
def test_a_category_matches_where_only_one_means_the_same(categories, cells, codes):
    schema = Schema((CategoryColumn("x", categories),))
    assert schema.encode({"x": cells}).codes.ravel().tolist() == codes


def test_a_row_is_read_alike_beside_rows_of_other_types():
    schema = Schema((NumberColumn("x", ","), DateColumn("day")))
    rows = [
        [1.234, 19700102],
        ["1.234", "01/31/1970"],
        [True, datetime(1970, 1, 3)],
        [pd.NA, pd.NaT],
    ]
    expected = [[1.234, 86_400], [1234, 30 * 86_400], [1, 2 * 86_400], [np.nan, np.nan]]
    np.testing.assert_array_equal(schema.encode(rows).numbers, expected)
    with pytest.raises(ColumnError, match="'01/02/1970' in data row 1"):
        schema.encode([[1, "01/02/1970"]])


def test_one_model_on_a_frame_and_on_its_file_written_otherwise(run):
    frame = pd.DataFrame(
        {
            "town": RANDOM.choice(["New York", "Bath"], ROWS),
            "member": RANDOM.random(ROWS) < 0.5,
            "code": pd.array(1234567890123456000 + RANDOM.integers(0, 3, ROWS), "Int64"),
            "wait": pd.to_timedelta(CENTS * 3, "s"),
            "seen": HOURS.tz_localize("America/New_York"),
            "date": DAYS.strftime("%Y%m%d").astype(int),
        }
    )
    frame.loc[5, "code"] = None
    effects = [frame.town == "Bath", frame.member, frame.code.fillna(0) % 10, CENTS / 5e4]
    y = np.sum(
        [*effects, np.sin(HOURS.hour / 24 * 2 * np.pi), DAYS.day_of_week > 4], axis=0, dtype=float
    )
    (model := fit(frame, y)).save("m")
    expected = model.predict(frame)
    assert np.std(expected - y) < 0.25

    other = frame.assign(
        town=frame.town.str.upper(), member=frame.member * 1, seen=HOURS, date=DAYS
    )
    other.to_csv("new.csv", index=False)
    for found in (
        load("m").predict(other),
        model.predict(other.to_dict("records")),
        run("predict m new.csv").frame()["prediction"],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_offsets_in_text_show_a_zone():
    zoned = HOURS.tz_localize("America/New_York")
    for moments in (zoned, zoned.tz_convert("+05:30")):
        schema = infer_schema(as_table({"x": moments.astype(str)}))
        found = schema.encode({"x": moments.tz_localize(None)}).numbers[:, 0]
        np.testing.assert_array_equal(found, seconds(moments.tz_convert(None)))


def test_a_frame_has_missing_values_of_its_own(run):
    frame = pd.DataFrame({"x": ["NA", "None", None] * 100, "y": [100.0, 0, 20] * 100})
    frame.to_parquet("t.parquet")
    run("train t.parquet --target y --task regression --effort fast --out m")
    for model in (fit(frame[["x"]], frame.y), load("m")):
        np.testing.assert_allclose(model.predict(frame[:3]), [100, 0, 20], atol=3)
    frame.assign(z=CENTS[:300], x=["NA", "None", "a"] * 100).to_csv("t.csv", index=False)
    notes = run("train t.csv --target y --hidden 2 --epochs 1 --out n").stderr
    assert "'x' has 'NA', 'None', all read as missing" in notes


def small_pipeline():
    return MLPPipeline(MLPRegressor(hidden_layer_sizes=(2,), max_iter=1, random_state=0))


def test_no_column_answers_to_two_names(run):
    frame = pd.DataFrame({"t": CENTS, "T": SERIALS})
    (model := small_pipeline().fit(frame, CENTS / 2)).save("m")
    with pytest.raises(ColumnError, match="no column 't', but only 'T'"):
        model.predict(frame[["T"]])
    assert "no column 't', but only 'T'" in run("predict m -", "T\n1\n").stderr


def test_all_that_is_left_out_is_noted(run):
    frame = pd.DataFrame({f"c{i}": np.ones(ROWS) for i in range(300)}).assign(
        index=RANDOM.permutation(ROWS),
        worth=[f"${each / 100}K" for each in CENTS],
        stamp=HOURS.strftime("%H.%j|%Y"),
        blank=None,
        town=["a", "b"] * 295 + [f"village {i}" for i in range(10)],
    )
    frame.assign(y=CENTS / 2).to_csv("t.csv", index=False)
    terminal = run("train t.csv --target y --effort fast --out m").stderr
    notes = fit(frame, CENTS / 2).notes_
    assert len(notes) == 4 and all(note in terminal for note in notes)
    assert notes[0] == "ignored 1 column with no values: 'blank'"
    assert notes[1].startswith("ignored 300 columns with one value") and len(notes[1]) < 160
    assert notes[2].endswith("'index', 'worth', 'stamp'")
    assert notes[3].endswith("10 of 12 in 'town'")
    assert small_pipeline().fit(frame, CENTS / 2).notes_[:3] == notes[:3]
