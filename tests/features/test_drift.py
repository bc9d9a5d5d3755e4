"""A model says when new rows are unlike its training rows, and only then."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ranvier import AutoClassifier, AutoRegressor, DriftWarning, MLPPipeline, MLPRegressor, load
from ranvier.features import EmbeddedInputs, as_table, infer_schema
from ranvier.features.drift import DriftCheck, Profile

pytestmark = pytest.mark.filterwarnings("error::ranvier.DriftWarning")


def shops(rows, seed=1):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "town": random.choice(["Bath", "Leeds", "York"], rows),
            "area": random.lognormal(5, 1, rows),
            "share": [f"{each}%" for each in random.integers(0, 101, rows)],
            "opened": pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "year": random.integers(2015, 2021, rows),
            "remark": [f"it was remark number {each}" for each in random.zipf(1.3, rows)],
            "y": random.normal(size=rows),
        }
    )


@pytest.fixture(scope="module", params=["ensemble", "network"])
def path(request, tmp_path_factory):
    model, frame = AutoRegressor(effort="fast", random_state=0), shops(1000, seed=0)
    if request.param == "network":
        model = MLPPipeline(MLPRegressor(hidden_layer_sizes=(2,), max_iter=1, random_state=0))
    path = tmp_path_factory.mktemp("drift") / "m.ranvier"
    model.fit(frame.drop(columns="y"), frame.y).save(path)
    return path


CHANGES = {
    "'town' is an unseen category, such as 'Ely', in 100 rows .50%": {
        "town": ["Ely", "York"] * 100
    },
    "'town' is missing in 200 rows .100%, against 0% in training": {"town": None},
    "'share' is at most .* in 200 rows": {"share": np.linspace(0, 1, 200)},
    "'area' is above": {"area": lambda frame: frame.area * 10.76},
    "'area' is at most": {"area": lambda frame: frame.area / 1000},
    "'opened' is before 2019-1": {"opened": "1970-01-01"},
}


@pytest.mark.parametrize("words", CHANGES)
def test_changes_are_named(path, run, words):
    frame, model = shops(200).assign(**CHANGES[words]), load(path)
    for call in (model.predict, lambda X: model.score(X, X.y)):
        with pytest.warns(DriftWarning, match=words) as caught:
            call(frame)
        assert len(caught) == 1 and ";" not in str(caught[0].message)
    text = frame.to_csv(index=False)
    assert run(f"predict {path} -", text).stderr == f"note: {caught[0].message}\n"
    result = run(f"evaluate {path} -", text)
    assert str(caught[0].message) in result.stderr
    assert f"moved most:\n  {words.split()[0]}" in result.stdout
    (change,) = json.loads(run(f"evaluate {path} - --json", text).stdout)["drift"]
    assert change["alarming"] and repr(change["column"]) == words.split()[0]


def test_the_report_shows_what_moved(path, tmp_path):
    frame = shops(100).assign(town="<b>Ely</b>")
    load(path).report(tmp_path / "r.html", frame, frame.y)
    section = (
        (tmp_path / "r.html")
        .read_text("utf-8")
        .partition('id="drift"')[2]
        .partition("</section>")[0]
    )
    assert "<td>town</td>" in section and "&lt;b&gt;Ely" in section and "<td>100%</td>" in section


def test_the_whole_of_a_file_counts(path, run, tmp_path):
    frame = shops(40_000)
    frame.loc[35_000:, "town"] = "Ely"
    frame.to_csv(tmp_path / "new.csv", index=False)
    assert "in 5,000 rows (12%" in run(f"predict {path} {tmp_path}/new.csv").stderr
    with pytest.warns(DriftWarning, match="in 5,000 rows"):
        load(path).predict(tmp_path / "new.csv")


def test_what_is_expected_passes_quietly(path, run):
    frame, model = shops(2000), load(path)
    later = frame.assign(opened="2031-05-01", year=2031, remark="nobody has written this before")
    for rows in (frame, frame[:1], frame[:7], later, later[:1], frame[frame.town == "York"]):
        model.predict(rows)
    result = run(f"evaluate {path} -", frame[frame.town == "York"].to_csv(index=False))
    assert "'town' is 'York' in" in result.stdout and not result.stderr


def test_one_row_warns_only_if_it_is_far_out(path):
    row = shops(1).to_dict("records")[0]
    load(path).predict(row | {"town": "Ely"})
    with pytest.warns(DriftWarning, match="'area' is above .* in 1 row"):
        load(path).predict(row | {"area": 1e7})


def test_a_number_that_arrives_empty_and_a_model_without_a_profile():
    frame = shops(300)
    model = AutoRegressor(effort="fast", random_state=0).fit(frame[["area", "town"]], frame.y)
    with pytest.warns(DriftWarning, match="'area' is missing in 300 rows"):
        model.predict_interval(frame.assign(area=np.nan))
    model._publish(replace(model.model_, profile=None))
    model.predict(frame.assign(area=np.nan))


def test_images_on_another_scale(digit_pictures):
    images, labels = digit_pictures
    model = AutoClassifier(effort="fast", random_state=0).fit(images[:600:2], labels[:600:2])
    model.predict(images[1::2])
    model.predict(images[labels == 1])
    for changed in (images / 255, images[:1] / 255, images * 256.0, 255 - images):
        with pytest.warns(DriftWarning, match="pixel"):
            model.predict(changed)


def changes_between(training, new):
    table = as_table(training)
    inputs = EmbeddedInputs.fit(infer_schema(table), table)
    check = DriftCheck(inputs, Profile.fit(inputs, table))
    check.transform(new)
    return check.changes()


def test_rows_from_one_source_never_differ():
    random = np.random.default_rng(0)
    for training_rows, new_rows in [(20, 5), (20, 3000), (300, 2), (300, 300), (3000, 1000)] * 20:
        rows = training_rows + new_rows
        frame = pd.DataFrame(
            {
                "skewed": random.lognormal(0, 1.5, rows),
                "count": random.poisson(0.3, rows),
                "patchy": np.where(random.random(rows) < 0.02, np.nan, random.normal(size=rows)),
                "code": [f"c{each}" for each in random.zipf(1.7, rows)],
                "team": [f"t{each}" for each in random.integers(0, training_rows // 3, rows)],
            }
        )
        assert not changes_between(frame[:training_rows], frame[training_rows:])


def test_the_profile_holds_no_rows_own_value():
    values = np.random.default_rng(0).normal(52_000, 9000, 201)
    table = as_table({"salary": values})
    (summary,) = Profile.fit(EmbeddedInputs.fit(infer_schema(table), table), table).numbers
    assert all(edge % 100 == 0 for edge in summary.edges)
    assert summary.counts == (*(np.sum(values > edge) for edge in summary.edges), 201)
