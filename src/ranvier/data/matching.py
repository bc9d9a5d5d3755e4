"""Finding a model's columns in new rows, by name or else by position, in frames and files."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ranvier.data.loading import DataFile
from ranvier.data.scan import joined
from ranvier.engines.interface import Array
from ranvier.features import Hints, ImageInputs, Schema, Table, as_table
from ranvier.features.containers import has_names
from ranvier.features.encoders import Encoder, MatrixInputs
from ranvier.features.file_format import FileFormat
from ranvier.features.numbers import parse_number
from ranvier.features.table import TEXT, Cells
from ranvier.features.text import ends_in_totals
from ranvier.messages import Argument, Message, Note, counted, ignore, quote_some
from ranvier.storage.images import image_blocks
from ranvier.storage.tables import open_tables

_NUMBERED = re.compile(r"x(0|[1-9]\d*)")
"""The name of a column that came without one."""


class Roles(NamedTuple):
    """What is known of a table's columns besides the model's inputs."""

    targets: Sequence[str] = ()
    """The model's, by their names in training."""
    y: Sequence[str] = ()
    """The table's columns of true values, if it is to be scored."""
    others: Collection[str] = ()
    """Those that the user has named for another purpose."""


_NO_ROLES = Roles()


def match_columns(
    schema: Schema, table: Table, roles: Roles = _NO_ROLES, note: Note = ignore
) -> dict[str, str]:
    """The table's name for each column that the model reads."""
    if by_position := _by_position(schema, table, roles, note):
        return {name: by_position[name] for name in schema.used_names}
    return table.find_all(schema.used_names, schema.names)


def _by_position(schema: Schema, table: Table, roles: Roles, note: Note) -> dict[str, str] | None:
    names, own = schema.names, list(table.columns)
    if not all(map(_NUMBERED.fullmatch, names)):
        return None
    is_numbered = own == [f"x{place}" for place in range(len(own))]
    # People call their own columns x1 and x2 too, but seldom start from x0.
    if not (
        names[0] == "x0" or schema.source_width or any(map(_NUMBERED.fullmatch, roles.targets))
    ):
        if is_numbered and "x0" not in {*names, *roles.y, *roles.others}:
            note(f"the model's columns are called {quote_some(names, 3)}: 'x0' will not be read")
        return None
    if is_numbered:
        return _without_header(schema, own, roles, note)
    if any(map(table.has, names)):
        return None
    if roles.y or len(own) != len(names):
        own = [name for name in own if name not in {*roles.y, *roles.others}]
    if len(own) != len(names):
        found = f"the model knows no names, and takes {counted(len(names), 'column')} in order"
        raise ValueError(f"{found}; but there are {len(own):,}")
    if both := [name for name in own if name in roles.others]:
        note(f"{quote_some(both)} will be read too: the model takes all {len(own):,} columns")
    return dict(zip(names, own, strict=True))


def _without_header(
    schema: Schema, own: list[str], roles: Roles, note: Note
) -> dict[str, str] | None:
    """Neither side has names, so only the count shows whether the targets are among the columns.

    None if each column is where it was in training.
    """
    targets = [int(name[1:]) for name in roles.targets if _NUMBERED.fullmatch(name)]
    width = schema.source_width or max(*targets, *(int(name[1:]) for name in schema.names), 0) + 1
    inputs = [f"x{place}" for place in range(width) if place not in targets]
    count = f"the table has {counted(len(own), 'column')}"
    if roles.y and len(own) == len(inputs):
        raise ValueError(f"{count}, as many as the model's inputs, and so lacks the target")
    for aside in ({*roles.y}, {*roles.y, *roles.others} if roles.y else ()):
        if len(rest := [name for name in own if name not in aside]) == len(inputs):
            return dict(zip(inputs, rest, strict=True))
    is_in_doubt = min(targets, default=width) < len(own) < width
    if is_in_doubt or not {*roles.y}.isdisjoint(schema.used_names):
        raise ValueError(f"{count}, but the model takes {len(inputs):,} besides any target")
    if unread := [name for name in own[width:] if name not in {*roles.y, *roles.others}]:
        note(f"{count}, and training had {width:,}: {quote_some(unread)} will not be read")
    return None


def match_frame(inputs: Encoder, X: Any) -> Any:
    """Rows in memory, in a form from which `inputs` takes the right columns."""
    if isinstance(inputs, ImageInputs) or not _NUMBERED.fullmatch(inputs.schema.names[0]):
        return X  # The schema finds its own names, and has a quicker way for a lone row.
    if not has_names(X):
        return X
    table = as_table(X)
    return table.select(match_columns(inputs.schema, table))


@dataclass(frozen=True)
class FileMatcher:
    """Turns each block of one file into what a model's encoder takes."""

    names: dict[str, str]
    format: FileFormat
    pixels: MatrixInputs | None
    """For a model of images, since a table may have a column for each pixel."""

    @classmethod
    def of(
        cls,
        inputs: Encoder,
        start: Table,
        hints: Hints,
        roles: Roles = _NO_ROLES,
        note: Note = ignore,
    ) -> FileMatcher:
        """From the file's first rows."""
        pixels = None
        if isinstance(inputs, ImageInputs):
            inputs = pixels = MatrixInputs(inputs.width)
        schema = inputs.schema
        if all(map(_NUMBERED.fullmatch, schema.names)):
            _check_header(list(start.columns)[: len(schema.names)])
        names = match_columns(schema, start, roles, note)
        columns = [replace(c, name=names[c.name]) for c in schema.columns if c.name in names]
        return cls(names, FileFormat.of(start, columns, hints), pixels)

    def read(self, table: Table) -> Table | Array:
        table = self.format.read(table).select(self.names)
        return self.pixels.transform(table) if self.pixels else table


def _check_header(names: list[str]) -> None:
    """A model that goes by position would take a first row of data for the names, and lose it."""
    is_numbered = names in ([str(i + first) for i in range(len(names))] for first in (0, 1))
    if not is_numbered and all(parse_number(name) is not None for name in names):
        problem = "the first row holds numbers, and not names: pass "
        raise ValueError(Message(problem, Argument("header", False)))


def image_inputs(inputs: Encoder, source: object) -> ImageInputs:
    """The encoder, provided that it takes the images of a file."""
    if not isinstance(inputs, ImageInputs):
        raise ValueError(f"{source} holds images, but the model takes a table")
    return inputs


def match_images(inputs: Encoder, images: Array, source: object) -> Array:
    """In the shape that the encoder takes."""
    inputs, found = image_inputs(inputs, source), images.shape[1:]
    if not (shape := next(filter(inputs.takes, [found, (*found, 1)]), None)):
        raise ValueError(
            f"{source} has images of shape {found}, but the model takes {inputs.shape}"
        )
    images = images.reshape(-1, *shape)
    return (images if shape == inputs.shape else inputs.flatten(images)).reshape(-1, *inputs.shape)


class RowBlock(NamedTuple):
    X: Table | Array
    """For the encoder. The blank rows are not in it."""
    blank: Array
    """For each row of the file, whether nothing at all is written in it."""
    kept: Mapping[str, Cells]
    """The columns that were asked for, or the names of image files."""


def blocks_to_predict(
    inputs: Encoder,
    targets: Sequence[str],
    file: DataFile,
    note: Note,
    keep: Sequence[str] = (),
    most_rows: int = 1 << 15,
) -> Iterator[RowBlock]:
    """At least one block, even of a file with no rows."""
    if file.holds_images:
        if keep:
            raise ValueError(Message(f"{file} holds images, and no columns for ", Argument("keep")))
        pixels = image_inputs(inputs, file)
        for images, files in image_blocks(file.paths[0], pixels.shape, pixels.alignment):
            names = {"file": np.array(files, TEXT)} if files else {}
            yield RowBlock(match_images(inputs, images, file), np.zeros(len(images), bool), names)
        return
    n_blank = 0
    with open_tables(file.paths, file.options(note)) as source:
        start = source.first.written()
        keep = list(dict.fromkeys(map(start.find, keep)))
        matcher = FileMatcher.of(inputs, start, file.hints, Roles(targets, others=keep), note)
        for table, blank in source.blocks(set(matcher.format.plain_numbers) - set(keep)):
            if len(table.columns) == 1:  # Here an empty cell is a missing value.
                blank = np.zeros_like(blank)
            for first in range(0, max(len(table), 1), most_rows):
                span = slice(first, first + most_rows)
                rows, skipped = table.take(span), blank[span]
                X = matcher.read(rows.take(~skipped) if skipped.any() else rows)
                yield RowBlock(X, skipped, {name: rows.columns[name] for name in keep})
            n_blank += int(blank.sum())
    if len(table) > 1 and ends_in_totals(table):
        note(f"data row {table.row_numbers[-1]} looks like totals, but is predicted like the rest")
    if n_blank:
        note(f"{counted(n_blank, 'row')} with every cell empty got no prediction")


def all_to_predict(
    inputs: Encoder, targets: Sequence[str], file: DataFile, note: Note
) -> Table | Array:
    """The same rows, all at once."""
    blocks: list[Any] = [block.X for block in blocks_to_predict(inputs, targets, file, note)]
    return joined(blocks) if isinstance(blocks[0], Table) else np.concatenate(blocks)
