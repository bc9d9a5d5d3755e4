"""A sheet of an Excel or OpenDocument workbook."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.features.table import TEXT, Cells
from ranvier.features.text import MISSING, text_of
from ranvier.messages import Argument, Message, quote
from ranvier.storage.layout import Layout
from ranvier.storage.row_checks import RowChecks
from ranvier.storage.source import Block, ReadOptions, Source, check_width

try:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
except ModuleNotFoundError as error:
    raise ImportError('workbooks need python-calamine: pip install "ranvier[excel]"') from error

_ROWS_OF_A_COVER = 10


@contextmanager
def open_workbook(path: Path, options: ReadOptions) -> Iterator[Source]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _choose_sheet(workbook, path, options)
            check_width(sheet.width, path)
            values = np.array(sheet.to_python(), object).reshape(-1, sheet.width or 1)
    except CalamineError as error:
        raise ValueError(f"cannot read {path} as a workbook: {error}") from error
    grid = np.frompyfunc(lambda value: text_of(value).strip(), 1, 1)(values).astype(TEXT)
    layout = Layout.find(grid, options.header, RowChecks(str(path), options.note))
    table, blank = layout.first_block(grid)
    columns = {
        name: _numbers_or_text(values[layout.start :, place], table.columns[name])
        for name, place in layout.places.items()
    }
    yield Source(Block(replace(table, columns=columns), blank))


def _choose_sheet(workbook: Any, path: Path, options: ReadOptions) -> Any:
    """The one that is named, or else the first that shows and is more than a cover page."""
    shown = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    listed = ", ".join(map(quote, shown[:12]))
    if options.sheet is not None:
        if options.sheet not in workbook.sheet_names:
            raise ValueError(f"{path} has no sheet {quote(options.sheet)}: it has {listed}")
        return load(options.sheet)
    seen = []
    for sheet in map(load, shown):
        seen.append(sheet)
        if sheet.width > 1 and sheet.height > _ROWS_OF_A_COVER:
            break
    else:
        if not seen:
            raise ValueError(f"{path} is empty")
        sheet = max(seen, key=lambda each: each.width * each.height)
    if len(shown) > 1:
        choice = f"of the sheets {listed}, {quote(sheet.name)} is read"
        options.note(Message(choice, ": see ", Argument("sheet")))
    return sheet


def _numbers_or_text(values: Cells, texts: Cells) -> Cells:
    """What a sheet holds as numbers needs no guess at a decimal mark."""
    is_number = np.array([type(value) in (int, float) for value in values], bool)
    if is_number.any() and MISSING.issuperset(texts[~is_number]):
        return np.where(is_number, values, np.nan).astype(np.float64)
    return texts
