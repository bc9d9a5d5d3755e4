"""From frames, records and arrays to a `Table`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from ranvier.features.dates import zone_named
from ranvier.features.numbers import EXACT_BELOW
from ranvier.features.table import TEXT, Cells, Table, check_distinct
from ranvier.features.text import text_of
from ranvier.messages import InvalidArgumentError, quote

_BOOLEANS = np.array(["False", "True"], TEXT)
_LONG = 5_000
_PLAIN_CELLS = {str, int, float, bool, type(None)}
_NULLS = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
"""By name, since pandas need not be installed."""


def as_table(data: Any, names: Sequence[str] | None = None) -> Table:
    """A pandas, Polars or Arrow frame, a dict of columns, or a 2-D array whose columns are `names`.

    Without `names`, an array's columns are called x0, x1 and so on. A dict of single cells is one
    row, and a list of such dicts is several. With `names`, other columns may hold lists or dicts.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping) and len(data):
        cells = [data[name] for name in names or () if name in data] or data.values()
        data = [data] if all(map(_is_cell, cells)) else data
    if _are_records(data):
        records = list(map(_as_mapping, data))
        keys = dict.fromkeys(key for record in records for key in record)
        data = {key: [record.get(key) for record in records] for key in keys}
    if _is_structured(data):
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return _table_of(list(data), list(data.values()), names)
    if not isinstance(data, np.ndarray | Sequence):
        import narwhals as nw  # Only frames need it.

        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return _table_of(frame.columns, list(frame.iter_columns()), names)
    rows = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if rows.ndim != 2:
        raise ValueError(
            f"expected a data frame or a 2-D array of rows, not a {type(data).__name__} "
            f"of shape {rows.shape}"
        )
    names = names or [f"x{position}" for position in range(rows.shape[1])]
    if rows.shape[1] != len(names):
        raise ValueError(f"the rows have {rows.shape[1]} columns, and {len(names)} are expected")
    return _table_of(names, list(np.asarray(rows).T))


def has_names(data: Any) -> bool:
    """Whether rows come in a form that names its columns."""
    if type(data) is dict:
        return True
    if isinstance(data, np.ndarray) or hasattr(type(data), "tocsr"):  # A DOK matrix is a dict.
        return _is_structured(data)
    return isinstance(data, Table | Mapping) or _are_records(data) or _is_frame(data)


def lone_row(data: Any, names: Sequence[str]) -> Mapping[Any, Any] | None:
    """The cells by name, if `data` is just one row. Taking a frame apart by columns is slower.

    A frame's whole numbers may come as floats.
    """
    if isinstance(data, np.ndarray):
        fits = data.shape == (1, len(names)) and data.dtype.kind in "iufOU"
        return dict(zip(names, np.asarray(data)[0].tolist(), strict=True)) if fits else None
    if type(data) is dict and set(map(type, data.values())) <= _PLAIN_CELLS:
        return data
    if _are_records(data):
        return _as_mapping(data[0]) if len(data) == 1 else None
    if isinstance(data, Mapping):
        if all(isinstance(cells, list) and len(cells) == 1 for cells in data.values()):
            return {name: cells[0] for name, cells in data.items()}
        return data if all(map(_is_cell, data.values())) else None
    if isinstance(data, Table | Sequence) or not _is_frame(data) or len(data) != 1:
        return None
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(data):  # Its own way is several times quicker.
        found, cells = data.columns.tolist(), data.iloc[0].tolist()
    else:
        frame = nw.from_native(data, eager_only=True)
        found, cells = frame.columns, frame.rows()[0]  # `row` fails on Arrow's string views.
    row = dict(zip(map(str, found), cells, strict=True))
    return row if len(row) == len(cells) else None


def _is_frame(data: Any) -> bool:
    from narwhals import dependencies as kinds

    return bool(kinds.is_pandas_dataframe(data) or kinds.is_into_dataframe(data))


def _is_structured(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None


def _are_records(data: Any) -> bool:
    is_list = isinstance(data, list | tuple) and bool(data)
    return is_list and all(isinstance(each, Mapping) or hasattr(each, "_fields") for each in data)


def _as_mapping(record: Any) -> Mapping[Any, Any]:
    return record if isinstance(record, Mapping) else record._asdict()


def _is_cell(value: object) -> bool:
    return not hasattr(value, "__len__") or isinstance(value, (str, bytes))


def _table_of(
    labels: Sequence[object], given: Sequence[Any], wanted: Sequence[str] | None = None
) -> Table:
    check_distinct(names := list(map(str, labels)))
    columns, categorical, zones = {}, set(), {}
    for name, values in zip(names, given, strict=True):
        if not isinstance(values, np.ndarray | Sequence):
            import narwhals as nw

            values = nw.from_native(values, allow_series=True, pass_through=True)
            if isinstance(values, nw.Series):
                dtype = values.dtype
                if dtype in (nw.Categorical, nw.Enum):
                    categorical.add(name)
                is_text = dtype in (nw.String, nw.Categorical, nw.Enum) and len(values) >= _LONG
                if is_text and (cells := _long_text(values)) is not None:
                    columns[name] = cells
                    continue
                if isinstance(dtype, nw.Datetime) and dtype.time_zone:
                    zones[name] = dtype.time_zone
                    values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
                values = _values_of(values)
        try:
            columns[name] = cells = _from_values(values)
        except InvalidArgumentError as error:
            if wanted and name not in wanted:
                continue
            raise InvalidArgumentError(f"in column {quote(name)}, {error}") from None
        if cells.dtype == TEXT and len(cells):
            first = values[np.argmax(cells != "")]
            if isinstance(first, datetime) and first.tzinfo:
                zones[name] = str(first.tzinfo)
    shapes = {cells.shape for cells in columns.values()}
    if len(shapes) != 1:
        raise ValueError("a table needs columns, all of one length")
    zones = {name: _known_zone(zone) for name, zone in zones.items()}
    row_numbers = np.arange(1, shapes.pop()[0] + 1)
    return Table(columns, row_numbers, categorical, has_nulls=True, zones=zones)


def _known_zone(name: str) -> str:
    """dateutil calls a zone by its file. One that has no name at all counts as UTC."""
    with contextlib.suppress(ValueError):
        zone_named(name := re.sub(r"^.*(zoneinfo|dateutil)/|'\)$", "", name))
        return name
    return "UTC"


def _long_text(series: Any) -> Cells | None:
    """Several times sooner, since each distinct string is made once. None unless all are text."""
    import pyarrow as pa

    try:
        coded = series.to_arrow()
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
        coded = coded.dictionary_encode()
    except (pa.ArrowException, UnicodeError, OverflowError):
        return None
    distinct = coded.dictionary.to_pylist()
    if set(map(type, distinct)) != {str} or coded.null_count == len(coded):
        return None
    indices = coded.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    return np.asarray(np.array([*distinct, ""], TEXT)[indices])


def _values_of(series: Any) -> Any:
    """An array or a list."""
    import narwhals as nw

    dtype = series.dtype
    has_no_nan = dtype.is_integer() or dtype == nw.Boolean
    if dtype in (nw.Datetime, nw.Duration) or (has_no_nan and not series.null_count()):
        return series.to_numpy()
    is_short = dtype.is_integer() and series.null_count() < len(series)
    if dtype.is_float() or (is_short and -EXACT_BELOW < series.min() <= series.max() < EXACT_BELOW):
        return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
    return series.to_list()


def _from_values(values: Any) -> Cells:
    cells = np.array(values, dtype=object) if isinstance(values, Sequence) else np.asarray(values)
    if cells.ndim != 1:
        raise InvalidArgumentError(f"the cells must lie in one dimension, not in {cells.ndim}")
    if np.ma.is_masked(values):
        return _from_objects(values.tolist())
    if cells.dtype.kind == "b":
        return np.asarray(_BOOLEANS[cells.astype(np.intp)])
    if cells.dtype.kind in "iufmM":
        return cells
    return _from_objects(cells.tolist())


def _from_objects(values: list[Any]) -> Cells:
    kinds = set(map(type, values))
    if nested := kinds & {dict, list, set, np.ndarray}:
        raise InvalidArgumentError(
            "each cell of a table argument must be a string, a number, a boolean or a date, "
            f"not a {nested.pop().__name__}"
        )
    if kinds == {str} or kinds == {str, type(None)}:
        return np.array([value or "" for value in values], TEXT)
    if kinds - {int, bool}:
        values = [None if type(v).__name__ in _NULLS or v != v else v for v in values]
        kinds = set(map(type, values))
    if (filled := kinds - {type(None)}) and all(
        issubclass(k, timedelta | np.timedelta64) for k in filled
    ):
        return np.array(values, "timedelta64[us]")
    if bool not in kinds:
        if all(issubclass(kind, Integral) for kind in kinds):
            if (whole := np.array(values)).dtype.kind in "iu":
                return whole
        elif all(issubclass(kind, Real | Decimal) for kind in filled):
            with contextlib.suppress(OverflowError):
                floats = np.array(values, np.float64)
                if filled <= {float, np.float64} or not np.any(abs(floats) >= EXACT_BELOW):
                    return floats
    if filled <= {str, bool, int, date, datetime}:
        return np.array(["" if value is None else str(value) for value in values], TEXT)
    return np.array(list(map(_text_of, values)), TEXT)


def _text_of(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    is_fraction = isinstance(value, np.floating) or (
        isinstance(value, Decimal) and abs(value) < EXACT_BELOW
    )
    return text_of(float(value) if is_fraction else value)  # type: ignore[arg-type]
