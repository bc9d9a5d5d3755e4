"""From frames, records and arrays to a `Table`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from ranvier.features.table import TEXT, Cells, Table, check_distinct


def as_table(data: Any, names: Sequence[str] | None = None) -> Table:
    """A pandas, Polars or Arrow frame, a dict of columns, or a 2-D array whose columns are `names`.

    Without `names`, an array's columns are called x0, x1 and so on. A dict of single cells is one
    row, and a list of such dicts is several.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping) and len(data) and all(map(_is_cell, data.values())):
        data = [data]
    if _are_records(data):
        keys = dict.fromkeys(key for record in data for key in record)
        data = {key: [record.get(key) for record in data] for key in keys}
    if isinstance(data, Mapping):
        return _table_of(list(data), [_from_values(values) for values in data.values()])
    if not isinstance(data, np.ndarray | Sequence):
        import narwhals as nw  # Only frames need it.

        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            declared = [str(k) for k, v in frame.schema.items() if v in (nw.Categorical, nw.Enum)]
            table = _table_of(frame.columns, [_from_series(s) for s in frame.iter_columns()])
            return replace(table, categorical=declared)
    rows = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if rows.ndim != 2:
        raise ValueError(
            f"expected a data frame or a 2-D array of rows, not a {type(data).__name__} "
            f"of shape {rows.shape}"
        )
    names = names or [f"x{position}" for position in range(rows.shape[1])]
    if rows.shape[1] != len(names):
        raise ValueError(f"the rows have {rows.shape[1]} columns, and {len(names)} are expected")
    return _table_of(names, [_from_values(column) for column in np.asarray(rows).T])


def has_names(data: Any) -> bool:
    """Whether rows come in a form that names its columns."""
    if isinstance(data, np.ndarray) or hasattr(type(data), "tocsr"):  # A DOK matrix is a dict.
        return False
    return isinstance(data, Table | Mapping) or _are_records(data) or _is_frame(data)


def lone_row(data: Any, names: Sequence[str]) -> Mapping[Any, Any] | None:
    """The cells by name, if `data` is just one row. Taking a frame apart by columns is slower.

    A frame's whole numbers may come as floats.
    """
    if isinstance(data, np.ndarray):
        fits = data.shape == (1, len(names)) and data.dtype.kind in "iufOU"
        return dict(zip(names, np.asarray(data)[0].tolist(), strict=True)) if fits else None
    if _are_records(data):
        return data[0] if len(data) == 1 else None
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


def _are_records(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(r, Mapping) for r in data)


def _is_cell(value: object) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def _table_of(names: Sequence[object], columns: Sequence[Cells]) -> Table:
    check_distinct([str(name) for name in names])
    shapes = {cells.shape for cells in columns}
    if len(shapes) != 1 or columns[0].ndim != 1:
        raise ValueError("a table needs columns, each of one dimension and all of one length")
    row_numbers = np.arange(1, len(columns[0]) + 1)
    return Table(dict(zip(map(str, names), columns, strict=True)), row_numbers)


def _from_series(series: Any) -> Cells:
    import narwhals as nw

    if series.dtype.is_integer() and not series.null_count():
        return np.asarray(series.to_numpy())
    if series.dtype.is_integer() or series.dtype.is_float():
        return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
    if series.dtype == nw.Datetime and series.dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype in (nw.Datetime, nw.Duration):
        return _from_values(series.to_numpy())
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return _from_objects([None if missing else value for value, missing in cells])


def _from_values(values: Any) -> Cells:
    cells = np.array(values, dtype=object) if isinstance(values, Sequence) else np.asarray(values)
    if cells.dtype.kind == "m":
        return np.asarray(cells / np.timedelta64(1, "s"))
    if cells.dtype.kind in "iufM" or cells.ndim != 1:
        return cells
    return _from_objects(cells.tolist() if cells.dtype == object else cells.astype(str).tolist())


def _from_objects(values: list[Any]) -> Cells:
    kinds = set(map(type, values))
    if nested := kinds & {dict, list, set}:
        raise TypeError(
            "each cell of a table argument must be a string, a number, a boolean or a date, "
            f"not a {nested.pop().__name__}"
        )
    if bool not in kinds:
        if all(issubclass(kind, Integral) for kind in kinds):
            if (whole := np.array(values)).dtype.kind in "iu":
                return whole
        elif all(issubclass(kind, Real | Decimal | None) for kind in kinds):
            return np.array(values, np.float64)
    return np.array(["" if value is None else str(value) for value in values], TEXT)
