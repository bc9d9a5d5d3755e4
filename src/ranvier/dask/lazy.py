"""Answers for Dask's arrays and frames, worked out chunk by chunk where the rows lie."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.dataframe.utils import meta_nonempty
from dask.delayed import delayed

from ranvier.dask.chunks import align, is_frame, row_blocks
from ranvier.dask.team import Team
from ranvier.engines.interface import Array


def made_up_row(X: Any) -> Any:
    """One row in the form of X's, had without computing any."""
    if is_frame(X):
        return meta_nonempty(X._meta).iloc[:1]
    if not X.ndim or np.isnan(X.shape[1:]).any():
        raise ValueError(f"X needs columns of a known number; its shape is {X.shape}.")
    return np.zeros((1, *X.shape[1:]), X.dtype)


def answers(model: Any, ask: Callable[[Any, Any], Any], X: Any, sample: Any) -> Any:
    """`ask(model, rows)` as a Dask array in X's chunks, or a list of them if `sample` is a list.

    `sample` is the answer for some row. It gives the type and the shape.
    """
    sent = delayed(model, traverse=False)
    blocks = [delayed(_answer)(sent, ask, block, sample) for block in row_blocks(X, "X")]
    sizes = [math.nan] * len(blocks) if is_frame(X) else X.chunks[0]

    def array(blocks: list[Any], like: Array) -> da.Array:
        shapes = [(size, *like.shape[1:]) for size in sizes]
        pairs = zip(blocks, shapes, strict=True)
        chunks = [da.from_delayed(block, shape, meta=like[:0]) for block, shape in pairs]
        return da.concatenate(chunks)

    if isinstance(sample, list):
        columns = enumerate(sample)
        return [array([delayed(getitem)(each, i) for each in blocks], like) for i, like in columns]
    return array(blocks, sample)


def _answer(model: Any, ask: Callable[[Any, Any], Any], rows: Any, sample: Any) -> Any:
    if isinstance(sample, list):
        return ask(model, rows) if rows.shape[0] else [each[:0] for each in sample]
    return ask(model, rows).astype(sample.dtype, copy=False) if rows.shape[0] else sample[:0]


def score(team: Team, model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """The predictions and the targets meet on one worker, since not every score is a mean."""
    if y is None:
        raise ValueError("score needs y.")
    chunks = align(team, X, y=y, sample_weight=sample_weight)
    (sent,) = team.compute([delayed(model, traverse=False)])
    predictions = [
        team.submit(worker, type(model).predict, sent, chunk.X)
        for chunk, worker in zip(chunks, team.holders([each.X for each in chunks]), strict=True)
    ]
    ys, weights = (list(each) for each in zip(*(chunk.beside for chunk in chunks), strict=True))
    return float(team.submit(None, _score, sent, predictions, ys, weights).result())


def _score(model: Any, predictions: list[Array], ys: list[Array], weights: list[Any]) -> float:
    judge = copy.copy(model)
    judge.predict = np.concatenate  # Its own `score` then takes the predictions in X's place.
    weight = np.concatenate(weights) if np.ndim(weights[0]) else None
    return float(judge.score(predictions, np.concatenate(ys), weight))
