"""Numbers and dates, as people write them."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranvier.features.dates import parse_date, read_dates
from ranvier.features.numbers import parse_number, read_numbers
from ranvier.features.table import TEXT


@pytest.mark.parametrize(
    ("text", "decimal", "unit", "value"),
    [
        ("1,234.5", ".", "", 1234.5),
        ("1.234,5", ",", "", 1234.5),
        ("1\N{NARROW NO-BREAK SPACE}234,5", ",", "", 1234.5),
        ("1'234.5", ".", "", 1234.5),
        (",5", ",", "", 0.5),
        ("1,5E3", ",", "", 1500),
        ("(12.5)", ".", "", -12.5),
        ("12.5-", ".", "", -12.5),
        ("\N{MINUS SIGN}3", ".", "", -3),
        ("-$1,200", ".", "$", -1200),
        ("($5)", ".", "$", -5),
        ("3,5 kg", ",", "kg", 3.5),
        ("15%", ".", "%", 15),
        ("1,23,456.5", ".", "", 123_456.5),
        ("\N{EN DASH}3", ".", "", -3),
        ("2 days 12:00:00", ".", "days", 2.5),
        (" 7\N{NO-BREAK SPACE}", ".", "", 7),
    ],
)
def test_numbers(text, decimal, unit, value):
    values, stray = read_numbers(np.array([text, "#N/A", "", " - "], TEXT), decimal, unit)
    np.testing.assert_array_equal(values, [value, np.nan, np.nan, np.nan])
    assert not stray.any()


@pytest.mark.parametrize(
    "text", ["1,5", "12,34,5", "0,123", "1_000", "1.2.3", "3 g", "--1", "0x1F"]
)
def test_what_only_looks_like_a_number_is_stray(text):
    assert read_numbers(np.array(["1", text], TEXT), ".", "kg").invalid.tolist() == [False, True]


@given(st.floats(allow_nan=False))
def test_any_float_reads_back_exactly(number):
    assert parse_number(repr(number)) == number
    assert parse_number(repr(number).replace(".", ","), ",") == number
    assert read_numbers(np.array([repr(number)], TEXT)).values[0] == number


@given(st.integers(-(10**12), 10**12))
def test_grouped_digits(cents):
    english = f"{cents / 100:,.2f}"
    german = english.translate(str.maketrans(",.", ".,"))
    assert parse_number(english) == parse_number(german, ",") == cents / 100


@given(st.lists(st.text("0123456789.,-+eE _()infa", max_size=6), min_size=1, max_size=4))
def test_a_cell_reads_the_same_on_the_quick_path_and_the_careful_one(texts):
    alone = read_numbers(np.array(texts, TEXT))
    beside_a_word = read_numbers(np.array([*texts, "word"], TEXT))
    np.testing.assert_array_equal(alone.values, beside_a_word.values[:-1])


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)),
    st.sampled_from(
        [
            ("%Y-%m-%d", None),
            ("%Y/%m/%d", None),
            ("%d.%m.%Y", None),
            ("%d %b %Y", None),
            ("%d-%b-%y", None),
            ("%B %d, %Y", None),
            ("%d/%m/%Y", "day_first"),
            ("%d-%m-%Y", "day_first"),
            ("%m/%d/%y", "month_first"),
            ("%d.%m.%y", None),
            ("%d-%m-%y", "day_first"),
            ("%y/%m/%d", "year_first"),
            ("%d%b%Y", None),
            ("%d/%b/%Y", None),
            ("%Y-%b-%d", None),
            ("%A, %B %d, %Y", None),
            ("%a, %d %b %Y", None),
            ("%b %Y", None),
            ("%Y-%m", None),
            ("%m/%Y", None),
        ]
    ),
    st.sampled_from(["", " %H:%M", " %H:%M:%S", " %I:%M:%S %p"]),
)
def test_dates_agree_with_strptime(moment, spelling, time):
    pattern, order = spelling
    text = moment.strftime(pattern + time)
    expected = datetime.strptime(text, pattern + time).replace(tzinfo=UTC)
    assert parse_date(text, order) == expected.timestamp()


def test_time_zones_and_impossible_dates():
    cells = ["1970-01-01T03:00:00+02:00", "1970-01-02T00:00:00Z", "2023-02-29", "1/2/2024", "NaT"]
    values, stray = read_dates(np.array(cells, TEXT))
    np.testing.assert_array_equal(values, [3600, 86400, np.nan, np.nan, np.nan])
    assert stray.tolist() == [False, False, True, True, False]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("Thu Jan 27 09:30:00 2022", "2022-01-27T09:30"),
        ("27JAN2022:09:30:00", "2022-01-27T09:30"),
        ("27/Jan/2022:09:30:00 -0500", "2022-01-27T14:30"),
        ("Thu, 27 Jan 2022 09:30:00 EST", "2022-01-27T14:30"),
        ("January 27th, 2022 at 9:30 pm", "2022-01-27T21:30"),
        ("2022-01-27 09:30:00 UTC", "2022-01-27T09:30"),
        ("3 Sept. 2022", "2022-09-03"),
        ("2022Q2", "2022-04-01"),
        ("Q4 2022", "2022-10-01"),
        ("2022-W05", "2022-01-31"),
        *[(text, None) for text in ("May", "May 5", "12.5", "1-2", "1.2.3", "May 2022 report")],
    ],
)
def test_other_forms_of_dates(text, moment):
    assert parse_date(text) == (moment and np.datetime64(moment, "s").astype(int))


@given(st.datetimes(datetime(1975, 1, 1), datetime(2100, 1, 1)))
def test_numbers_that_write_dates(moment):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    day = moment.replace(hour=0, minute=0, second=0)
    expected = {
        int(f"{moment:%Y%m}"): day.replace(day=1),
        int(f"{moment:%Y%m%d}"): day,
        int(f"{moment:%Y%m%d%H%M%S}"): moment,
        (moment - datetime(1899, 12, 30, tzinfo=UTC)).total_seconds() / 86_400: moment,
        moment.timestamp(): moment,
        moment.timestamp() * 1000: moment,
    }
    values, invalid = read_dates(np.array([*expected, 2022, 20230229, 202213, np.inf]))
    assert values[:-4].tolist() == [each.timestamp() for each in expected.values()]
    assert invalid.tolist() == [False] * len(expected) + [True] * 4
