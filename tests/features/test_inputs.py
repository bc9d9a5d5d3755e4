"""The plain network's inputs and targets."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from ranvier.features import ColumnError, ImageInputs, TableInputs, as_table, infer_schema


def fitted(columns):
    schema = infer_schema(as_table(columns))
    return TableInputs.fit(schema, schema.encode(columns))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_numbers_of_any_size_are_standardised(scale):
    X = np.random.default_rng(0).normal(5, 3, (50, 3))
    rows = fitted(X * scale).transform(X * scale)
    assert rows.dtype == np.float32
    np.testing.assert_allclose(rows, StandardScaler().fit_transform(X), atol=1e-6)


def test_rare_and_unseen_categories_share_one_input():
    inputs = fitted({"c": list("aaabbz"), "d": list("xyxyxy")})
    rows = inputs.transform({"c": ["a", "b", "z", "new"], "d": list("xyxy")})
    assert rows.tolist() == [
        [0, 1, 0, 0, 1, 0],
        [0, 0, 1, 0, 0, 1],
        [1, 0, 0, 0, 1, 0],
        [1, 0, 0, 0, 0, 1],
    ]


def test_thousands_of_categories_take_little_memory():
    columns = {"n": [-1.0, 1.0] * 5000, "c": [f"c{i % 2500:04}" for i in range(10_000)]}
    rows = fitted(columns).transform(columns)
    assert sparse.issparse(rows)
    assert (rows.shape, rows.nnz) == ((10_000, 252), 20_000)
    assert rows[[0, 249, 250]].toarray().nonzero()[1].tolist() == [0, 2, 0, 251, 0, 1]
    assert rows[:2].toarray()[:, 0].tolist() == [-1, 1]


def test_a_date_gives_its_phase_in_the_week():
    dates = {"day": ["2024-01-01", "2024-01-08", "2024-01-04"]}
    monday, next_monday, thursday = fitted(dates).transform(dates)[:, [2, 5]]
    np.testing.assert_allclose(monday, next_monday)
    np.testing.assert_allclose(thursday, [0, 1], atol=1e-6)  # 1 January 1970 was one.


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_an_unusable_number_is_named(value, word):
    with pytest.raises(ColumnError, match=f"column 'x' has {value} in data row 2.*{word}"):
        fitted({"x": [1.0, 2.0]}).transform({"x": [1.0, value]})


def test_pictures_come_flat_or_not():
    images = np.arange(12, dtype=np.uint8).reshape(2, 2, 3) * 20
    inputs = ImageInputs.fit(images)
    np.testing.assert_allclose(inputs.transform(images).ravel(), np.arange(12) / 11, rtol=1e-6)
    np.testing.assert_array_equal(inputs.transform(images.reshape(2, 6)), inputs.transform(images))
    with pytest.raises(ValueError, match=r"\(n, 2, 3\) or \(n, 6\)"):
        inputs.transform(images.transpose(0, 2, 1))
