"""The reference engine against finite differences."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import approx_fprime

from ranvier.engines.interface import State
from ranvier.engines.reference import ReferenceEngine
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.augmentation import Augmentation, resample
from ranvier.formulas.losses import LOSSES
from ranvier.formulas.optimizers import SGD
from ranvier.formulas.outputs import OUTPUTS
from tests.engines.cases import EMBEDDING, make_case


def trainer_for(case, parameters):
    return ReferenceEngine().trainer(State.start(parameters, case.config.optimizer), case.config)


@pytest.mark.parametrize(
    "variant",
    [
        *({"activation": name} for name in ACTIVATIONS),
        *({"loss": loss} for loss in LOSSES.values()),
        {"embedding": EMBEDDING},
    ],
    ids=lambda variant: str(*variant.values())[:30],
)
def test_gradient_is_the_slope_of_the_cost(variant):
    case = make_case((3, 4, 3, 3), rows=7, **variant)
    case = case.with_examples(weights=np.arange(1.0, 8.0), mean_weight=4.0)
    parameters, gradient = case.parameters.copy(), case.parameters.copy()
    trainer = trainer_for(case, parameters)

    def cost(flat):
        parameters.flat[:] = flat
        return sum(trainer.gradient(case.examples, case.order, gradient)) / 7

    expected = approx_fprime(case.parameters.flat, cost)
    cost(case.parameters.flat)
    np.testing.assert_allclose(gradient.flat, expected, atol=1e-6)


def test_a_step_with_dropout_follows_the_slope_of_its_own_cost():
    case = make_case((3, 8, 3), optimizer=SGD(), rows=7, dropout=0.4)

    def step(flat):
        parameters = case.parameters.copy()
        parameters.flat[:] = flat
        cost = trainer_for(case, parameters).train(case.examples, case.order, 1.0)
        return sum(cost) / 7, flat - parameters.flat

    expected = approx_fprime(case.parameters.flat, lambda flat: step(flat)[0])
    np.testing.assert_allclose(step(case.parameters.flat)[1], expected, atol=1e-6)


def test_dropout_drops_its_share_independently_and_keeps_the_mean():
    case = make_case((3, 500, 500, 3), dropout=0.3)
    trainer = trainer_for(case, case.parameters)
    first, second, _ = trainer._dropout_factors(400)
    trainer.state.steps += 1
    later = trainer._dropout_factors(400)[0]
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.005)
    for other in (second, later, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01


def test_clipping_bounds_the_length_of_a_step():
    case = make_case(optimizer=SGD(), batch_size=23, max_gradient_norm=0.01)
    parameters = case.parameters.copy()
    trainer_for(case, parameters).train(case.examples, case.order, 2.0)
    assert np.linalg.norm(parameters.flat - case.parameters.flat) == pytest.approx(0.02)


def test_input_gradient_is_the_slope_of_the_prediction():
    case, engine, softmax = make_case(rows=1), ReferenceEngine(), OUTPUTS["softmax"]
    X, predict = case.examples.X, engine.predictor(case.parameters, softmax)
    expected = approx_fprime(X[0], lambda row: predict(row[None])[0, 2])
    found = engine.input_gradient(case.parameters, softmax, X, np.array([2]))
    np.testing.assert_allclose(found[0], expected, atol=1e-7)


def test_resampling_matches_scipy_inside_and_beyond_the_edges():
    random = np.random.default_rng(0)
    picture, y, x = random.random((5, 8)), random.uniform(-2, 7, 500), random.uniform(-2, 10, 500)
    found = resample(lambda at: picture.flat[at.astype(int)], np.floor, y, x, height=5, width=8)
    expected = ndimage.map_coordinates(picture, [y, x], order=1, mode="nearest")
    np.testing.assert_allclose(found, expected)


def test_a_shift_moves_each_whole_image_by_its_own_bounded_amount():
    warps = Augmentation(9, 20, shift=0.1)
    case, dot = make_case((180, 3), augmentation=warps), np.zeros((300, 9, 20))
    dot[:, 4, 10] = 1
    moved = trainer_for(case, case.parameters)._augmented(dot.reshape(300, -1), warps)
    np.testing.assert_allclose(moved.sum(axis=1), 1)
    shifts = moved @ warps.places.reshape(2, -1).T - [4, 10]
    np.testing.assert_allclose(
        [shifts.min(axis=0), shifts.max(axis=0)], [[-0.9, -2], [0.9, 2]], atol=0.05
    )
