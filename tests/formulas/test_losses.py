"""Every loss in the registry, on NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import metrics

from ranvier.formulas import Loss
from ranvier.formulas.losses import LOSSES, squared_error
from ranvier.formulas.outputs import OUTPUTS

ROWS, OUTPUT_COUNT, STEP = 60, 4, 1e-6
random = np.random.default_rng(0)
Z = random.normal(0, 2, (ROWS, OUTPUT_COUNT))
ONE_HOT = np.eye(OUTPUT_COUNT)[np.arange(ROWS) % OUTPUT_COUNT]
BITS = random.integers(2, size=Z.shape).astype(float)
COUNTS = random.poisson(1.5, Z.shape).astype(float)
REALS = random.normal(0, 2, Z.shape)


def pooled(metric, y, prediction, **options):
    """A metric's mean over all outputs, as the mean of each row's sum."""
    return OUTPUT_COUNT * metric(y.ravel(), prediction.ravel(), **options)


def softmax_log_loss(z, y, smoothing, chance):
    target = (1 - smoothing) * y + smoothing * chance
    return -special.xlogy(target, special.softmax(z, axis=1)).sum() / ROWS


def binary_log_loss(z, y, smoothing):
    p = special.expit(z)
    right, wrong = pooled(metrics.log_loss, y, p), pooled(metrics.log_loss, 1 - y, p)
    return (1 - smoothing / 2) * right + smoothing / 2 * wrong


def focal(p, gamma):
    return -((1 - p) ** gamma * np.log(p)).sum() / ROWS


def one_against_each(z, y, power):
    pairs = zip(z, y.argmax(axis=1), strict=True)
    return np.mean([sum((1 + np.delete(row, c) - row[c]).clip(0) ** power) for row, c in pairs])


# Each loss's kind of target, and its mean by another route. A new loss needs a line here.
PEERS = {
    "softmax_log_loss": (ONE_HOT, softmax_log_loss),
    "binary_log_loss": (BITS, binary_log_loss),
    "softmax_focal": (ONE_HOT, lambda z, y, gamma: focal(special.softmax(z, 1)[y == 1], gamma)),
    "binary_focal": (BITS, lambda z, y, gamma: focal(abs(1 - y - special.expit(z)), gamma)),
    "hinge": (ONE_HOT, lambda z, y: one_against_each(z, y, 1)),
    "squared_hinge": (ONE_HOT, lambda z, y: one_against_each(z, y, 2)),
    "crammer_singer": (ONE_HOT, lambda z, y: metrics.hinge_loss(y.argmax(axis=1), z)),
    "binary_hinge": (BITS, lambda z, y: pooled(metrics.hinge_loss, y, z)),
    "binary_squared_hinge": (
        BITS,
        lambda z, y: np.sum(np.where(y, 1 - z, 1 + z).clip(0) ** 2) / ROWS,
    ),
    "squared_error": (REALS, lambda z, y: pooled(metrics.mean_squared_error, y, z) / 2),
    "poisson": (COUNTS, lambda z, y: pooled(metrics.mean_poisson_deviance, y, np.exp(z)) / 2),
    "absolute_error": (REALS, lambda z, y: pooled(metrics.mean_absolute_error, y, z)),
    "huber": (REALS, lambda z, y, delta: special.huber(delta, z - y).sum() / ROWS),
    "quantile": (REALS, lambda z, y, level: pooled(metrics.mean_pinball_loss, y, z, alpha=level)),
}
OTHER_SETTINGS = [
    LOSSES["softmax_log_loss"].with_settings(smoothing=0.2, chance=1 / OUTPUT_COUNT),
    LOSSES["binary_log_loss"].with_settings(smoothing=0.2),
    LOSSES["softmax_focal"].with_settings(gamma=0.0),
    LOSSES["softmax_focal"].with_settings(gamma=0.5),
    LOSSES["binary_focal"].with_settings(gamma=0.0),
    LOSSES["binary_focal"].with_settings(gamma=0.5),
    LOSSES["huber"].with_settings(delta=2.5),
    LOSSES["quantile"].with_settings(level=0.9),
]
each_loss = pytest.mark.parametrize(
    "loss",
    [*LOSSES.values(), *OTHER_SETTINGS],
    ids=lambda loss: "-".join([loss.name, *(str(value) for _, value in loss.settings)]),
)


def evaluate(loss, z, y):
    """Each row's loss, and the slopes."""
    arguments = [np.asarray(x, z.dtype) for x in (z, y, *dict(loss.settings).values())]
    return loss.value(*arguments).sum(axis=1), loss.slope(*arguments)


def assert_slope_agrees_with_finite_differences(loss, y):
    nudges = STEP * np.eye(OUTPUT_COUNT)
    rises = [evaluate(loss, Z + h, y)[0] - evaluate(loss, Z - h, y)[0] for h in nudges]
    assert_allclose(evaluate(loss, Z, y)[1], np.transpose(rises) / (2 * STEP), 1e-6, 1e-5)


@each_loss
def test_value_agrees_with_a_peer(loss):
    y, peer = PEERS[loss.name]
    assert_allclose(evaluate(loss, Z, y)[0].mean(), peer(Z, y, **dict(loss.settings)), rtol=1e-11)


@each_loss
def test_slope_agrees_with_finite_differences(loss):
    assert_slope_agrees_with_finite_differences(loss, PEERS[loss.name][0])


@pytest.mark.parametrize("output", OUTPUTS.values(), ids=list(OUTPUTS))
def test_squared_error_works_through_every_output(output):
    loss = squared_error(output)
    distances = np.linalg.norm(output.value(Z) - ONE_HOT, axis=1)
    assert_allclose(evaluate(loss, Z, ONE_HOT)[0], distances**2 / 2)
    assert_slope_agrees_with_finite_differences(loss, ONE_HOT)


@each_loss
@pytest.mark.parametrize("scale", [1, 30, 1e4])
def test_float32_is_finite_and_accurate_even_for_huge_logits(loss, scale):
    y = PEERS[loss.name][0]
    ceiling = 80 if loss.output.name == "exp" else np.inf  # Beyond it the prediction overflows.
    z = np.minimum(Z * scale, ceiling).astype(np.float32)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        results = zip(evaluate(loss, z, y), evaluate(loss, z.astype(float), y), strict=True)
    for single, double in results:
        assert single.dtype == np.float32
        assert np.isfinite(single).all()
        assert_allclose(single, double, rtol=1e-4, atol=1e-5)


@each_loss
@np.errstate(invalid="ignore")
def test_nan_logits_give_a_nan_loss_so_that_divergence_shows(loss):
    assert np.isnan(evaluate(loss, Z * np.nan, PEERS[loss.name][0])[0]).all()


@each_loss
def test_loss_pickles(loss):
    copy = pickle.loads(pickle.dumps(loss))
    assert copy == loss
    assert_array_equal(evaluate(copy, Z, ONE_HOT)[1], evaluate(loss, Z, ONE_HOT)[1])


@pytest.mark.parametrize(
    ("name", "z", "value", "slope"),
    [
        ("hinge", [1, 0.5, 2, -3], 2.5, [-2, 1, 1, 0]),
        ("hinge", [1, 0, 0, -3], 0, [0, 0, 0, 0]),
        ("squared_hinge", [1, 0.5, 2, -3], 4.25, [-5, 1, 4, 0]),
        ("crammer_singer", [1, 0.5, 2, -3], 2, [-1, 0, 1, 0]),
        ("crammer_singer", [0, 0, 0, -3], 1, [-1, 0.5, 0.5, 0]),
        ("softmax_log_loss", [0, 0, 0, 0], np.log(4), [-0.75, 0.25, 0.25, 0.25]),
        ("softmax_log_loss", [-1e4, 1e4, 0, 0], 2e4, [-1, 1, 0, 0]),
        ("binary_log_loss", [-1e4, 1e4, -1e4, -1e4], 2e4, [-1, 1, 0, 0]),
        ("softmax_focal", [1e4, 0, 0, 0], 0, [0, 0, 0, 0]),
        ("absolute_error", [1, 0, 2, -3], 5, [0, 0, 1, -1]),
    ],
)
def test_worked_row_whose_first_class_is_true(name, z, value, slope):
    values, slopes = evaluate(LOSSES[name], np.array([z], float), ONE_HOT[:1])
    assert_allclose(values, [value], atol=1e-12)
    assert_allclose(slopes, [slope], atol=1e-12)


def test_each_output_may_have_its_own_setting():
    loss = LOSSES["quantile"].with_settings(level=(0.1, 0.5, 0.9))
    slopes = evaluate(loss, np.array([[1.0] * 3, [-1.0] * 3]), np.zeros((2, 3)))[1]
    assert_allclose(slopes, [[0.9, 0.5, 0.1], [-0.1, -0.5, -0.9]])


def test_changing_a_setting_leaves_the_original_and_the_formulas_alone():
    original = LOSSES["huber"]
    changed = original.with_settings(delta=3.0)
    assert (original.settings, changed.settings) == ((("delta", 1.0),), (("delta", 3.0),))
    assert (changed.value, changed.slope) == (original.value, original.slope)


def test_unknown_setting_is_named():
    with pytest.raises(ValueError, match="huber has no setting gamma"):
        LOSSES["huber"].with_settings(gamma=1.0)


def test_unknown_output_is_named_beside_the_choices():
    with pytest.raises(ValueError, match=r"one of softmax, .* got 'sigmoid'"):
        Loss(lambda z, y: z * y, lambda z, y: y, output="sigmoid")
