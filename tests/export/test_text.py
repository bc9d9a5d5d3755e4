"""Text columns: C reads every word's n-grams, and ONNX the words that training saw."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranvier import AutoRegressor
from ranvier.estimators.loading import estimator_of
from ranvier.features import EmbeddedInputs, Schema
from ranvier.features.ngrams import TextEmbedding, ngrams_of
from ranvier.features.schema import CategoryColumn
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.model import Ensemble
from ranvier.network import Layer, Network, Parameters
from ranvier.network.embedding import NumericalEmbedding

pytestmark = pytest.mark.filterwarnings("ignore::ranvier.DriftWarning")

WORDS = ("senior", "engineer", "ii", "a", "größe", "東京", "na", "end", "7")
MARKS = [" ", ", ", "\t", "\n", "\xa0", "--", "/", "?! (", "_"]


@pytest.fixture(scope="module")
def model():
    random, keys = np.random.default_rng(0), np.unique(ngrams_of(WORDS)[1])
    vectors = random.uniform(0, 1, (len(keys), 4)).astype(np.float32)
    embedding = TextEmbedding(0, WORDS, keys, vectors, np.zeros(4, np.float32))
    inputs = EmbeddedInputs(
        Schema((CategoryColumn("job", ()),)), (), (), (), (), (), texts=(embedding,)
    )
    base = (
        AutoRegressor(effort="fast")
        .fit(pd.DataFrame({"job": np.arange(30) % 4}), np.arange(30))
        .model_
    )
    network = Network((Layer(4, 1),), (NumericalEmbedding(4, 0, 1, ACTIVATIONS["identity"]),))
    member = Parameters(network, np.float32, [1, -1, 0.5, 0.3, 0, 1, 1, 1, 1])
    ensemble = Ensemble((member,), (1.0,), (tuple(range(4)),))
    return estimator_of(
        replace(
            base,
            inputs=inputs,
            ensemble=ensemble,
            profile=None,
            averages=(),
            intervals=replace(base.intervals, spread=None),
        )
    )


@pytest.fixture(scope="module")
def in_c(to_c, model):
    return to_c(model)


@pytest.fixture(scope="module")
def in_onnx(to_onnx, model):
    with pytest.warns(UserWarning, match="passes over words that training did not see"):
        return to_onnx(model)


KNOWN = st.lists(
    st.sampled_from([*WORDS, "SENIOR", "END"]).flatmap(
        lambda word: st.sampled_from([word + mark for mark in MARKS])
    ),
    max_size=6,
).map("".join)


@settings(max_examples=20)
@given(st.lists(KNOWN, min_size=1, max_size=4))
def test_known_words_in_any_case_and_punctuation(in_c, in_onnx, texts):
    rows = pd.DataFrame({"job": [*texts, None, "NA", " N/A ", "na", "a"]})
    in_c.assert_agrees(rows, scale=10)
    in_onnx.assert_agrees(rows, scale=10)


def test_c_reads_unseen_words_and_onnx_passes_over_them(in_c, in_onnx):
    rows = pd.DataFrame({"job": ["seniority engineer", "engineer", "größer" * 500]})
    in_c.assert_agrees(rows, scale=100)
    assert np.ptp(in_c.run(rows)["prediction"][:2]) > 0.1
    assert np.ptp(in_onnx.run(rows)["prediction"][:2]) == 0
    assert in_onnx.run(rows[:0])["prediction"].shape == (0,)


def test_a_lone_row_is_read_as_in_a_batch(model):
    jobs = ["Senior engineer II", "NA", None, 7.0]
    alone = [model.predict({"job": job})[0] for job in jobs]
    np.testing.assert_allclose(alone, model.predict({"job": jobs}), rtol=1e-6)
