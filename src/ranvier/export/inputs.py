"""The graph's inputs, and the nodes that turn them into a network's."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ranvier.export.graph import Graph, Value, side_by_side
from ranvier.features import EmbeddedInputs, ImageInputs, Schema, TableInputs
from ranvier.features.embedded import Levels, Scaled, smooth_clip
from ranvier.features.schema import UNKNOWN, CategoryColumn, NumberColumn
from ranvier.features.text import MISSING, NO_BREAK_SPACE
from ranvier.formulas.vocabulary import Element, cos, row_sum, sin, where

PADDING = 4
"""So many no-break spaces around a category are stripped."""


def unprocessed(names: Sequence[str] | None, width: int, dtype: DTypeLike) -> Value:
    """For a network that was fitted on a matrix, or on a frame of numbers."""
    if names is None:
        return Graph().input("X", dtype, [width])
    return side_by_side(_columns(Schema(tuple(map(NumberColumn, names))))[0], np.float64)


def preprocessed(inputs: TableInputs | EmbeddedInputs | ImageInputs) -> Value:
    """What `inputs.transform` gives."""
    if isinstance(inputs, ImageInputs):
        pictures = Graph().input("X", np.float32, inputs.shape)
        return pictures.lift(pictures.rows_of(inputs.width) / inputs.scale, np.float32)
    quantities, codes = _columns(inputs.schema)
    if isinstance(inputs, EmbeddedInputs):
        return side_by_side(list(_embedded(inputs, quantities, codes)), np.float32)
    parts = [
        code == np.arange(len(column.categories) + 1)
        for column, code in zip(inputs.schema.categoricals, codes, strict=True)
    ]
    if quantities:
        numbers: Any = side_by_side(quantities, np.float64)
        parts.insert(0, inputs.dense_part(numbers))
    return side_by_side(parts, np.float32)


def _columns(schema: Schema) -> tuple[list[Value], list[Value]]:
    """What `schema.encode` gives, column by column: the quantities, and the categories' codes."""
    used = [column for column in schema.columns if column.kind != "ignored"]
    graph, quantities, codes = Graph([column.name for column in used]), [], []
    for column in used:
        if isinstance(column, CategoryColumn):
            codes.append(_codes(column, graph.input(column.name, object, [1])))
        else:
            quantities.append(graph.input(column.name, np.float64, [1]))
    return quantities, codes


def _codes(column: CategoryColumn, text: Value) -> Value:
    graph, codes = text.graph, _codes_by_spelling(column)
    text = _with_plain_spaces(text, max((each.count(" ") for each in codes), default=0) + PADDING)
    # Splitting at no space strips the padding. Its last axis is empty if all the rows are blank.
    stripped = graph.node("StringSplit", [text], object, spare=1, maxsplit=0)
    table: dict[str, Any] = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
    found = graph.node(
        "LabelEncoder", [stripped], np.int64, domain="ai.onnx.ml", default_int64=UNKNOWN, **table
    )
    return found.then("Pad", [0, 0, 0, 0, 0, 1], codes[""]).then("Gather", 0, axis=2)


def _with_plain_spaces(text: Value, most: int) -> Value:
    """ONNX cannot replace text, so this splits it at `most` no-break spaces and joins the words."""
    graph = text.graph

    def joined(first: Value, second: Value) -> Value:
        return graph.node("StringConcat", [first, second], object)

    def part(words: Value, start: int, end: int) -> Value:
        bounds = [graph.constant([each], np.int64) for each in (start, end, 2)]
        return graph.node("Slice", [words, *bounds], object)

    count = 1 << most.bit_length()  # A power of two, so that neighbours can be joined in pairs.
    padded = joined(text, graph.constant(NO_BREAK_SPACE * count, object))
    words = graph.node("StringSplit", [padded], object, spare=1, delimiter=NO_BREAK_SPACE)
    words = joined(part(words, 0, count), graph.constant(" ", object))
    for _ in range(most.bit_length()):
        pairs = words.then("Reshape", [-1, 1, 2])
        words = joined(part(pairs, 0, 1), part(pairs, 1, 2))
    return words.then("Reshape", [-1, 1])


def _codes_by_spelling(column: CategoryColumn) -> dict[str, int]:
    """A graph cannot tidy text, so it lists the ways in which a category may be written."""
    spellings = [*column.categories, *sorted(MISSING)]
    spellings += [unicodedata.normalize("NFD", each) for each in column.categories]
    for word in ("true", "false"):
        spellings += map("".join, itertools.product(*zip(word, word.upper(), strict=True)))
    codes = {"": UNKNOWN} | {each: code for each in spellings if (code := column.code_of(each))}
    # A frame holds the code 007 as the number 7 or 7.0, and a caller makes text of that.
    numbers = [int(each) for each in column.categories if _is_whole_number(each)]
    return {str(kind(n)): column.code_of(n) for n in numbers for kind in (int, float)} | codes


def _is_whole_number(text: str) -> bool:
    return len(text) < 16 and text.removeprefix("-").isdecimal()


def _embedded(inputs: EmbeddedInputs, numbers: list[Value], codes: list[Value]) -> Iterator[Value]:
    """The parts in the order that `features.embedded` lists."""

    def gathered(sources: Sequence[int]) -> Value:
        return side_by_side([numbers[source] for source in sources], np.float64)

    def scaled(columns: Sequence[Scaled]) -> Value:
        centred = gathered([each.source for each in columns]) - [each.centre for each in columns]
        # It returns an array, of which the value is here the only element.
        clipped = np.asarray(smooth_clip(centred / [each.scale for each in columns])).item()
        return _zero_unless(centred == centred, clipped)

    if inputs.curved:
        yield scaled(inputs.curved)
    if inputs.phases:
        periods = np.array([phase.period for phase in inputs.phases])
        angles: Element = (
            2 * np.pi / periods * (gathered([each.source for each in inputs.phases]) % periods)
        )
        yield from (_zero_unless(angles == angles, wave(angles)) for wave in (sin, cos))
    if inputs.two_valued:
        yield scaled(inputs.two_valued)
    if inputs.missing:
        values = gathered(inputs.missing)
        yield values != values
    yield from (codes[place] for place in inputs.category_order)
    yield from (_level(levels, numbers[levels.source]) for levels in inputs.levels)


def _zero_unless(condition: Value, values: Element) -> Value:
    return condition.lift(where(condition, values, 0), np.float64)


def _level(levels: Levels, numbers: Value) -> Value:
    codes = np.arange(1, len(levels.values) + 1)
    return numbers.lift(row_sum(where(numbers == levels.values, codes, UNKNOWN)), np.float32)
