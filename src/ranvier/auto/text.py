"""Learning the embedding of each column of text.

An n-gram's vector has its weights in a linear network that predicts the target from TF-IDF, and its
place on the main axes of the texts. A training row gets its logits from the fold that held it out,
or else the members would learn to trust them more than new rows deserve.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ranvier.auto.configurations import for_text
from ranvier.auto.executor import CrossFit
from ranvier.auto.members import Member
from ranvier.auto.problem import Problem, some_of
from ranvier.engines.interface import Array
from ranvier.features import Schema, Table
from ranvier.features.encoders import MatrixInputs
from ranvier.features.ngrams import TextEmbedding, count_ngrams, distinct_texts, ngrams_of, words_of
from ranvier.features.schema import IgnoredColumn
from ranvier.features.table import Cells
from ranvier.messages import Note, quote_some

MOST_NGRAMS, MOST_WORDS, MOST_CHARACTERS = 20_000, 30_000, 4_000_000
AXES, MOST_LOGITS, FOLDS = 12, 50, 5


def with_texts(problem: Problem, table: Table, cross_fit: CrossFit, note: Note) -> Problem:
    """A column whose words do not predict the target stays a mere category, or is ignored."""
    inputs = problem.table_inputs
    if not (columns := [each for each in inputs.schema.categoricals if each.text]):
        return problem
    own = problem
    if problem.times is not None:  # The latest rows must not learn from each other.
        spans = np.unique(problem.times * FOLDS // (problem.times.max() + 1), return_inverse=True)[
            1
        ]
        own = replace(problem, splitter=problem.splitter._replace(copies=spans))
    fitted = {each.name: _fit_text(own, table.columns[each.name], cross_fit) for each in columns}
    is_all = not any(each.categories for each in columns) and len(columns) == len(
        inputs.schema.used_names
    )
    kept = {name: each for name, each in fitted.items() if each and (each[2] or is_all)}
    plain = {
        each.name: replace(each, text=False)
        if each.categories
        else IgnoredColumn(each.name, "identifier")
        for each in columns
        if each.name not in kept
    }
    if ignored := [name for name, each in plain.items() if each.kind == "ignored"]:
        note(f"ignored text whose words were not seen to predict the target: {quote_some(ignored)}")
    schema = Schema(tuple(plain.get(each.name, each) for each in inputs.schema.columns))
    names = [each.name for each in schema.categoricals]
    texts = tuple(replace(each[0], source=names.index(name)) for name, each in kept.items())
    first = inputs.n_curved + inputs.n_plain
    others = [i for i, name in enumerate(inputs.origins) if i >= first and name not in ignored]
    X = [problem.X[:, :first], *(each[1] for each in kept.values()), problem.X[:, others]]
    return replace(
        problem,
        inputs=replace(inputs, schema=schema, texts=texts),
        X=np.hstack(X, dtype=np.float32),
    )


def _fit_text(
    problem: Problem, cells: Cells, cross_fit: CrossFit
) -> tuple[TextEmbedding, Array, bool] | None:
    """An embedding, the training rows' inputs, and whether they were seen to predict the target.

    None if no n-gram repeats.
    """
    texts, indices = distinct_texts(cells)
    length = np.mean(np.take(list(map(len, texts)), indices)) + 1
    rows = some_of(np.arange(len(cells)), int(MOST_CHARACTERS / length) + 10)
    used, places = np.unique(indices[rows], return_inverse=True)
    sample = [texts[i] for i in used]
    of_text, keys = ngrams_of(sample)
    pairs = np.unique(keys.astype(np.int64) << 32 | of_text)
    ngrams, which = np.unique((pairs >> 32).astype(np.uint32), return_inverse=True)
    in_rows = np.bincount(which, np.bincount(places)[pairs & 0xFFFFFFFF], len(ngrams))
    kept = np.sort(np.argsort(-in_rows, kind="stable")[: min(MOST_NGRAMS, np.sum(in_rows > 1))])
    if not len(kept):
        return None
    ngrams, idf = ngrams[kept], (np.log((len(rows) + 1) / (in_rows[kept] + 1)) + 1).astype("f4")
    tf_idf = count_ngrams(sample, ngrams)
    lengths = np.sqrt(tf_idf @ idf**2 + 1)
    tf_idf.sum_duplicates()
    tf_idf.data *= idf[tf_idf.indices] / lengths.repeat(np.diff(tf_idf.indptr))

    axes, members, helps = _main_axes(tf_idf[places]), list[Member](), True
    weights = [axes]
    if problem.target.outputs <= MOST_LOGITS:
        own = replace(problem.take(rows), inputs=MatrixInputs(len(ngrams)), X=tf_idf[places])
        members, held, z = cross_fit(own, for_text(own), FOLDS)
        weights.insert(0, np.mean([each.parameters.weights[0] for each in members], axis=0))
        # Choosing the best epoch gains a little by luck alone.
        helps = own.loss(z, held) < own.loss(0 * z + own.prior(held), held) * (1 - 10 / len(held))
    vectors = np.hstack([np.hstack(weights) * idf[:, None], idf[:, None] ** 2], dtype=np.float32)
    words = Counter(chain.from_iterable(map(words_of, sample))).most_common(MOST_WORDS)
    embedding = TextEmbedding(0, tuple(w for w, _ in words), ngrams, vectors, 0 * vectors[0])
    X = embedding.normalise(embedding.sums(texts))[indices]
    for member in members:
        X[rows[member.rows], : member.z.shape[1]] = member.z - member.parameters.biases[0]
    means, deviations = X.mean(axis=0), np.maximum(X.std(axis=0), 1e-4)
    logits, others = np.split(deviations[:-1], [len(deviations) - 1 - axes.shape[1]])
    scales = np.r_[np.full(len(logits), logits.max(initial=0)), 2 * others, 1].astype(np.float32)
    embedding = replace(embedding, vectors=vectors / scales, offsets=means / scales)
    return embedding, (X - means) / scales, helps


def _main_axes(X: Any) -> Array:
    """The leading right singular vectors, by subspace iteration."""
    basis = np.random.default_rng(0).normal(size=(X.shape[0], AXES + 8)).astype(np.float32)
    for _ in range(3):
        basis = np.linalg.qr(X @ (X.T @ basis))[0]
    axes: Array = np.linalg.svd(X.T @ basis, full_matrices=False)[0][:, :AXES]
    return axes
