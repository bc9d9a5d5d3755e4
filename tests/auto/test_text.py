"""Columns of free text, names and titles."""

import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranvier import load
from ranvier.features.ngrams import ngrams_of, words_of


@given(st.lists(st.text("aB é,7\n\0", max_size=9), max_size=5))
def test_ngrams_are_those_of_each_padded_word(texts):
    wanted = [
        (i, int.from_bytes(padded[start : start + n], "big"))
        for i, text in enumerate(texts)
        for padded in (f" {word} ".encode() for word in words_of(text))
        for n in (3, 4)
        for start in range(len(padded) - n + 1)
    ]
    assert sorted(zip(*ngrams_of(texts), strict=True)) == sorted(wanted)


def sentences(rows, seed):
    random = np.random.default_rng(seed)
    words = np.array(
        ["".join(w) for w in np.random.default_rng(0).choice([*"ghijklmnop"], (300, 6))]
    )
    picks = random.integers(300, size=(rows, 6))
    return [" ".join(each) for each in words[picks]], (picks < 25).any(axis=1)


def test_a_table_of_nothing_but_text(classifier, tmp_path):
    texts, y = sentences(1500, 1)
    classifier(metric="accuracy").fit({"message": texts}, y).save(tmp_path / "model")
    model, (texts, y) = load(tmp_path / "model"), sentences(1000, 2)
    assert model.score({"message": texts}, y) > 0.9
    assert model.held_out_score_ == pytest.approx(model.score({"message": texts}, y), abs=0.05)
    alone = model.predict_proba({"message": texts[0].upper() + "!"})
    np.testing.assert_allclose(alone, model.predict_proba({"message": texts})[:1], atol=1e-5)
    assert np.isfinite(model.predict_proba({"message": [None, "", "\udc80"]})).all()


@pytest.mark.filterwarnings("ignore::ranvier.KnownValuesWarning")
def test_a_new_title_is_like_the_known_ones_that_share_its_words(regressor):
    random = np.random.default_rng(0)
    ranks = {"Junior": 30, "Staff": 50, "Senior": 80}
    trades = sorted({each.split()[0] for each in sentences(60, 0)[0]})
    rank, trade = random.choice([*ranks], 800), random.choice(trades, 800)
    pay = [ranks[each] for each in rank] + random.normal(size=800)
    model = regressor().fit({"title": np.char.add(np.char.add(rank, " "), trade)}, pay)
    new = model.predict({"title": [f"{each} {trades[0]} II" for each in ranks]})
    assert new == pytest.approx([*ranks.values()], abs=6)


def test_identifiers_and_idle_text_stay_ignored(classifier, X):
    y = np.sort(X[:, 0]) > 0
    frame = pd.DataFrame(
        {
            "x": np.sort(X[:, 0]) + X[:, 1],
            "key": [str(uuid.UUID(bytes=X[i, :2].tobytes())) for i in range(400)],
            "order": [f"ORD-{i:05}" for i in range(400)],
            "remark": sentences(400, 0)[0],
        }
    )
    model = classifier().fit(frame, y)
    assert model.model_.inputs.schema.used_names == ["x"]
    assert all(name in " ".join(model.notes_) for name in ("key", "order", "remark"))
