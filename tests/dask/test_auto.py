"""The Auto estimators and the command line on a cluster give the model of one machine."""

import pickle
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

from ranvier import AutoClassifier, AutoRegressor, load
from ranvier.auto import configurations
from ranvier.auto.configurations import MemberConfig, Portfolio, Round
from ranvier.auto.listening import Listener
from ranvier.cli.commands import app
from ranvier.dask import DaskAutoClassifier, DaskAutoRegressor
from ranvier.dask.executor import ClusterExecutor

TINY = MemberConfig(width=16, depth=1, epochs=6, curve_units=4)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    size, town = random.normal(size=400), random.choice(["Ayr", "Ely", "Rye"], 400)
    price = size + (town == "Ely") + random.normal(0, 0.1, 400)
    size[::9] = np.nan
    kind = np.where(price > 0.5, "dear", "cheap")
    return pd.DataFrame({"size": size, "town": town, "price": price, "kind": kind})


@pytest.fixture
def use(monkeypatch):
    return lambda chosen: monkeypatch.setattr(configurations, "choose", lambda *_: chosen)


def test_a_search_gives_the_same_bits_though_a_worker_is_killed(client, table, use, kill_a_worker):
    candidates = tuple(replace(TINY, learning_rate=rate) for rate in (0.001, 0.01, 0.1))
    use(Portfolio((TINY,), 3, 3, candidates, (Round(0.5, 1, 2), Round(1.0, 2, 1))))
    X, y, kills = table[["size", "town"]], table.price, [kill_a_worker]
    listener = Listener(progress=lambda news: news.fraction > 0.1 and kills and kills.pop()())
    model = DaskAutoRegressor(random_state=0).fit(X, y, listener=listener)
    local = AutoRegressor(random_state=0).fit(X, y)
    assert not kills
    assert (model.history_, model.held_out_) == (local.history_, local.held_out_)
    assert_array_equal(model.feature_importances_, local.feature_importances_)
    bounds = model.predict_interval(dd.from_pandas(X, 3), 0.8)
    assert_array_equal(bounds.compute(), local.predict_interval(X, 0.8))


def test_dask_frames_in_and_lazy_predictions_out(client, table, use, tmp_path):
    use(Portfolio((TINY,), 3, 2))
    frame, inputs, targets = dd.from_pandas(table, 3), ["size", "price"], ["kind", "town"]
    model = DaskAutoClassifier(client=client, random_state=0).fit(frame[inputs], frame[targets])
    local = AutoClassifier(random_state=0).fit(table[inputs], table[targets])
    some, rows = frame[frame.index.to_series() > 150], table[151:]
    assert_array_equal(model.predict(some).compute(), local.predict(rows))
    for lazy, expected in zip(model.predict_proba(some), local.predict_proba(rows), strict=True):
        assert_array_equal(lazy.compute(), expected)
    assert model.score(some, some[targets]) == local.score(rows, rows[targets])
    model.save(tmp_path / "m")
    assert type(model.to_local()) is type(load(tmp_path / "m")) is AutoClassifier
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(rows), local.predict(rows))


def test_a_time_limit_and_ctrl_c_end_members_that_would_take_hours(client, table, use):
    use(Portfolio((replace(TINY, epochs=10**8),), 3, 2))
    X, y = table[["size", "town"]], table.price
    assert len(DaskAutoRegressor(time_limit=0.3).fit(X, y).predict(X)) == 400

    def interrupt(news):
        if news.fraction:  # Only a call from a member under way can have raised it.
            raise KeyboardInterrupt

    model = DaskAutoRegressor(random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, listener=Listener(progress=interrupt))
    assert "before any network was finished" in model.notes_[-1]


def test_members_arrive_over_a_slow_link(distant_client, table, use):
    """Each is 170 kB, and so takes longer to fetch than the time between two polls."""
    use(Portfolio((replace(TINY, width=200, depth=2, epochs=1),), 2, 2))
    X, y = table[["size", "town"]], table.price
    model = DaskAutoRegressor(client=distant_client, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), AutoRegressor(random_state=0).fit(X, y).predict(X))
    assert distant_client.submit(abs, -1).result() == 1


def test_a_checkpoint_keeps_the_finished_members(client, table, use, tmp_path, monkeypatch):
    use(Portfolio((TINY,), 3, 3))
    X, y, saved = table[["size", "town"]], table.price, {"checkpoint": tmp_path / "c"}
    expected = DaskAutoRegressor(random_state=0, **saved).fit(X, y).predict(X)
    monkeypatch.delattr(ClusterExecutor, "_least_busy_worker")
    for kind in (DaskAutoRegressor, AutoRegressor):
        assert_array_equal(kind(random_state=0, **saved).fit(X, y).predict(X), expected)


def test_rows_that_would_be_streamed_are_refused(client, tmp_path):
    rows = np.random.default_rng(0).normal(size=(40_000, 9))
    pd.DataFrame(rows).add_prefix("x").to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="cannot be sent to the cluster"):
        DaskAutoRegressor(max_memory="4MB").fit(tmp_path / "t.parquet", "x0")


def train(table, folder, *options):
    table.dropna().to_csv(folder / "t.csv", index=False)
    words = ["train", folder / "t.csv", "--target", "kind", "--out", folder / "m", *options]
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_the_command_line(processes, client, table, use, tmp_path):
    use(Portfolio((TINY,), 3, 2))
    on_cluster, rows = ["--scheduler", processes.scheduler_address], table.dropna()

    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    train(table, tmp_path)
    expected, before = load(tmp_path / "m").predict_proba(rows), tasks_run()
    assert "with 2 workers" in train(table, tmp_path, *on_cluster).stderr
    assert_array_equal(load(tmp_path / "m").predict_proba(rows), expected)
    between = tasks_run()
    result = train(table, tmp_path, *on_cluster, "--epochs", 8, "--learning-rate", 0.01)
    assert result.exit_code == 0, result.stderr
    assert load(tmp_path / "m").score(rows, rows.kind) > 0.9
    assert before < between < tasks_run()


def test_an_address_that_leads_nowhere_is_one_line(table, tmp_path):
    result = train(table, tmp_path, "--scheduler", "nonsense://127.0.0.1:1")
    assert result.exit_code == 1
    assert result.stderr.startswith("error: no Dask scheduler answers at 'nonsense://")
