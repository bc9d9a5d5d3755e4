"""Members, the search and the blend; threads, time limits and Ctrl-C; pictures."""

import itertools
import threading
import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy.special import softmax

from ranvier.auto import executor, fitting, search
from ranvier.auto.executor import Executor
from ranvier.auto.listening import Listener
from ranvier.data.loading import as_dataset
from ranvier.engines import choose_engine
from ranvier.engines.interface import Cost, StepConfig
from ranvier.estimators import auto
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.schedules import SHAPES
from ranvier.model import Ensemble
from ranvier.network import Layer, Network, Parameters
from ranvier.training import annealing
from ranvier.training import progress as tracking
from ranvier.training.annealing import AnnealingTrainer, Deadline


def fit(estimator, X, y, **options):
    make = partial(Executor, **options)
    return fitting.fit_ensemble(as_dataset(X, y), None, estimator._config(), Listener(), make)[0]


def test_a_seed_gives_one_model_on_any_number_of_threads(regressor, shop, use_portfolio, tiny):
    candidates = [tiny(curve_spread=0.5), tiny(ema_decay=0.5), tiny(patience=1)]
    use_portfolio([tiny()], candidates=candidates, rounds=[(0.5, 1, 2)])
    frame, amount = shop(300)
    one, many, other = (
        fit(regressor(random_state=seed), frame, amount, threads=threads).outputs(frame)
        for seed, threads in ((0, 1), (0, 4), (1, 1))
    )
    np.testing.assert_array_equal(one, many)
    assert not np.array_equal(one, other)


def test_the_reference_engine_learns_the_same(classifier, shop, use_portfolio, tiny):
    use_portfolio([tiny(epochs=3), tiny(epochs=3, curve_spread=0.5)], folds_used=1)
    frame, amount = shop(200)
    compiled, reference = (
        fit(classifier(), frame, amount > 10, engine=name).outputs(frame, engine=name)
        for name in ("cpu", "reference")
    )
    np.testing.assert_allclose(compiled, reference, atol=2e-3)


@pytest.mark.parametrize("effort", ["default", "best"])
def test_each_effort_learns(regressor, X, new_X, effort):
    model = regressor(effort=effort).fit(X[:100], X[:100, 0] + abs(X[:100, 1]))
    assert model.score(new_X, new_X[:, 0] + abs(new_X[:, 1])) > 0.85


def test_the_search_finds_the_good_design_and_the_blend_drops_the_bad(
    regressor, new_X, use_portfolio, tiny
):
    idle, wild = tiny(learning_rate=1e-6), tiny(learning_rate=1e30)
    candidates = [idle, wild, idle, tiny(), idle]
    use_portfolio([idle], candidates=candidates, rounds=[(0.5, 1, 3), (1, 2, 1)])
    model = regressor().fit(new_X, new_X[:, 0])
    assert [(each["design"], each["fold"]) for each in model.history_] == [(4, 0), (4, 1), (4, 2)]
    assert model.model_.ensemble.weights[:3] == pytest.approx([1 / 3] * 3)


def test_calibration_undoes_the_timidity_of_smoothed_labels(classifier, X, use_portfolio, tiny):
    use_portfolio([tiny(label_smoothing=0.5, epochs=20)])
    model = classifier().fit(X, X[:, 0] > 0)
    assert sum(model.model_.ensemble.weights) > 2
    assert model.predict_proba(X).max(1).mean() > 0.9


def test_smoothed_labels_put_no_floor_under_a_rare_class(classifier, X, use_portfolio, tiny):
    use_portfolio([tiny(label_smoothing=0.2, epochs=60, ema_decay=0.0)], folds_used=1)
    model = classifier().fit(X, X[:, 0] > 1.6).model_
    member = Ensemble(model.ensemble.members[:1]).logits(model.inputs.transform(X))
    assert np.median(softmax(member, axis=1)[:, 1]) < 0.05  # Towards equal shares, it would be 0.1.


def test_patience_ends_a_member_early(classifier, X, use_portfolio, tiny):
    use_portfolio([tiny(epochs=500, patience=3, schedule="level")])
    for curve in classifier().fit(X, np.arange(400) % 2).history_:
        assert len(curve["loss"]) == curve["best_epoch"] + 4


class Recorder:
    """An engine whose steps take a second each, and set every weight to the count so far."""

    def __init__(self):
        self.rates = []

    def trainer(self, state, step_config):
        self.state = state
        return self

    def train(self, examples, order, rates):
        assert len(rates) == len(order)
        self.rates += list(rates)
        return Cost(len(order), 0)

    def store_values(self):
        self.state.parameters.flat[:] = len(self.rates)


@pytest.fixture
def anneal(monkeypatch):
    def anneal(**options):
        engine = Recorder()
        engine.work_in_a_moment = 0
        monkeypatch.setattr(annealing, "perf_counter", lambda: len(engine.rates))
        parameters = Parameters(Network((Layer(1, 1),)), np.float32)
        step_config = StepConfig(LOSSES["squared_error"], batch_size=1)
        trainer = AnnealingTrainer(
            engine, parameters, step_config, shape=lambda t: 1 - t, steps=300, **options
        )
        while not trainer.is_over:
            assert trainer.train(None, np.arange(30), 2.0).loss == pytest.approx(30)
            trainer.store()
        return np.array(engine.rates), parameters.flat[0]

    return anneal


def test_each_step_gets_its_own_rate(anneal):
    rates, weight = anneal()
    np.testing.assert_allclose(rates, 2 * (1 - (np.arange(300) + 0.5) / 300))
    assert weight == 300
    # An average that keeps half lags one epoch behind weights that move steadily.
    assert anneal(averaging=0.5)[1] == pytest.approx(270, abs=0.5)


@pytest.mark.parametrize(("due", "latest", "steps"), [(170, 999, 170), (9, 999, 100), (9, 50, 50)])
def test_short_of_time_the_rate_still_falls_to_zero(anneal, due, latest, steps):
    rates, _ = anneal(deadline=Deadline(due, latest))
    assert len(rates) == pytest.approx(steps, abs=1)
    assert np.all(np.diff(rates) < 0)
    assert rates[-1] < 0.03


def test_the_shapes_of_schedules():
    for name, shape in SHAPES.items():
        rates = shape(np.linspace(0, 1, 1001))
        assert rates[0] == 0 and rates.min() >= 0 and 0.9 < rates.max() <= 1
        assert rates[-1] == pytest.approx(float(name == "level"))


@pytest.mark.parametrize("limit", [0.5, 60, 400])
def test_a_time_limit_is_kept(regressor, X, use_portfolio, tiny, monkeypatch, limit):
    """On a clock that goes forward by one each time that a member reads it."""
    ticks = [0]

    def tick():
        ticks[0] += 1
        return ticks[0]

    monkeypatch.setattr(annealing, "perf_counter", tick)
    for module in (auto, fitting, search, executor, tracking):
        monkeypatch.setattr(module, "perf_counter", lambda: ticks[0])
    long = tiny(epochs=200)
    use_portfolio([long, long], candidates=[long] * 3, rounds=[(0.5, 1, 1)])
    model = regressor(time_limit=limit, n_jobs=1).fit(X, X[:, 0])
    assert 0.4 * limit < ticks[0] <= limit + 3
    assert model.score(X, X[:, 0]) > (0.95 if limit > 1 else -1)
    assert any("more time" in note for note in model.notes_) == (limit < 1)


def test_ctrl_c_leaves_a_usable_model_and_reaches_the_caller(regressor, X, use_portfolio, tiny):
    use_portfolio([tiny(epochs=3000, schedule="cosine")], folds=50, folds_used=50)

    def press(progress):
        if progress.fraction > 0.002:
            raise KeyboardInterrupt

    model = regressor()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0], listener=Listener(progress=press))
    assert len(model.history_) < 50
    assert model.score(X, X[:, 0]) > 0.9
    assert not [each for each in threading.enumerate() if each.name.startswith("ranvier-member")]


def test_ctrl_c_during_the_blend_keeps_the_members(regressor, X, monkeypatch):
    expected, blend = regressor().fit(X, X[:, 0]).predict(X), fitting.blend_weights

    def press_once(*arguments):
        monkeypatch.setattr(fitting, "blend_weights", blend)
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "blend_weights", press_once)
    with pytest.raises(KeyboardInterrupt):
        (model := regressor()).fit(X, X[:, 0])
    np.testing.assert_array_equal(model.predict(X), expected)


def test_a_members_failure_reaches_the_caller(regressor, X, monkeypatch):
    calls = itertools.count()

    def sometimes(*arguments):
        if next(calls) == 1:
            raise MemoryError
        return choose_engine(*arguments)

    monkeypatch.setattr(executor, "choose_engine", sometimes)
    model = regressor()
    with pytest.raises(MemoryError):
        model.fit(X, X[:, 0])
    assert not hasattr(model, "model_")


def test_images_of_any_brightness_flat_or_not(classifier, digit_pictures):
    pictures, digits = digit_pictures
    for images in (pictures, pictures / 1e4, np.stack([pictures] * 3, axis=-1)):
        model = classifier().fit(images[:1500], digits[:1500])
        assert model.score(images[1500:], digits[1500:]) > 0.87
    np.testing.assert_array_equal(model.predict(images.reshape(-1, 192)), model.predict(images))
    with pytest.raises(ValueError, match=r"shape \(n, 8, 8, 3\)"):
        model.predict(pictures)


def test_augmenting_helps_with_moved_pictures(classifier, digit_pictures):
    pictures, digits = digit_pictures
    large = np.pad(pictures.repeat(2, 1).repeat(2, 2), ((0, 0), (3, 3), (3, 3)))
    moved = np.roll(large[500:], (1, 2), (1, 2))
    plain, augmented = (
        classifier(augment=augment, align_images=False)
        .fit(large[:500], digits[:500])
        .score(moved, digits[500:])
        for augment in (False, True)
    )
    assert augmented > plain + 0.05


def test_images_are_not_copied(classifier, use_portfolio, tiny):
    use_portfolio([tiny(epochs=1, batch_size=200)], folds=20, folds_used=1)
    pictures = np.random.default_rng(0).integers(256, size=(30_000, 32, 32), dtype=np.uint8)
    labels = np.arange(30_000) % 2
    classifier().fit(pictures[:500], labels[:500])
    tracemalloc.start()
    classifier().fit(pictures, labels).predict(pictures)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pictures.nbytes


@pytest.mark.parametrize("kind", ["rmse", "mae", "labels"])
def test_the_two_losses_of_the_history_share_a_scale(
    regressor, classifier, new_X, use_portfolio, tiny, kind
):
    use_portfolio([tiny(learning_rate=1e-9, epochs=2)])  # It learns nothing, so cannot overfit.
    model = classifier() if kind == "labels" else regressor(metric=kind)
    for curve in model.fit(new_X, new_X > 0 if kind == "labels" else new_X).history_:
        assert curve["loss"] == pytest.approx(curve["validation_loss"], rel=0.2)


@pytest.mark.parametrize("unit", ["m8[D]", "M8[s]"])
def test_a_target_of_times_is_refused_since_its_unit_would_be_lost(regressor, X, unit):
    with pytest.raises(ValueError, match="y holds dates or durations"):
        regressor().fit(X, np.arange(len(X)).astype(unit))


@pytest.mark.parametrize(("noise", "epochs"), [(0.0, {90}), (0.2, {30})])
def test_only_a_noiseless_target_is_trained_for_longer(
    regressor, use_portfolio, tiny, noise, epochs
):
    use_portfolio([tiny(epochs=30, dropout=0.0, batch_size=16, schedule="cosine")])
    random = np.random.default_rng(0)
    X = random.random((600, 2))
    model = regressor().fit(X, X.sum(axis=1) + noise * random.normal(size=len(X)))
    assert {len(curve["loss"]) for curve in model.history_} == epochs


def test_ten_thousand_classes_under_a_time_limit_score_no_more_rows_than_fit():
    X, y = np.random.default_rng(0).normal(size=(30_000, 4)), np.arange(30_000) % 10_000
    tracemalloc.start()
    try:
        model = auto.AutoClassifier(time_limit=1, random_state=0).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    except TimeoutError:  # A slow machine may refuse.
        model, peak = None, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500e6  # The logits of all the rows would take 1.2 GB.
    assert model is None or model.predict_proba(X[:2]).shape == (2, 10_000)
