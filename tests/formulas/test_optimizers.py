"""Every optimiser in the registry, on NumPy."""

import pickle
from math import sqrt

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer, SGDOptimizer

from ranvier.formulas.optimizers import OPTIMIZERS, clipping_factor

RATE = 0.1
GRADIENTS = np.random.default_rng(0).normal(size=(25, 6))

# Hyperparameters, and the changes that gradients of 3 and then -4 bring at RATE, worked on paper.
# A new optimiser fails until it has a line here.
WORKED = {
    "SGD": ({}, [-0.3, 0.4]),
    "Momentum": ({"momentum": 0.5}, [-0.3, 0.25]),
    "Nesterov": ({"momentum": 0.5}, [-0.45, 0.525]),
    "AdaGrad": ({"epsilon": 1.0}, [-0.3 / (3 + 1), 0.4 / (5 + 1)]),
    "RMSProp": ({"rho": 0.75, "epsilon": 1.0}, [-0.3 / (1.5 + 1), 0.4 / (sqrt(5.6875) + 1)]),
    "Adam": (
        {"beta_1": 0.5, "beta_2": 0.75, "epsilon": 1.0},
        [-0.1 * 1.5 / (1.5 + 1), 0.1 * sqrt(0.4375) / 0.75 * 1.25 / (sqrt(5.6875) + 1)],
    ),
}

each_optimizer = pytest.mark.parametrize(
    "optimizer", [kind() for kind in OPTIMIZERS.values()], ids=list(OPTIMIZERS)
)


def stepper(optimizer, rate=RATE):
    """A function from each gradient in turn to the change that it brings."""
    moments, count = [0.0] * optimizer.n_moments, 0

    def step(g):
        nonlocal moments, count
        count += 1
        change, moments = optimizer.change(g, moments, float(optimizer.step_size(rate, count)))
        assert len(moments) == optimizer.n_moments
        return change

    return step


def changes(optimizer, gradients):
    return np.array(list(map(stepper(optimizer), gradients)))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_two_worked_steps(name):
    hyperparameters, expected = WORKED[name]
    assert_allclose(changes(OPTIMIZERS[name](**hyperparameters), [3.0, -4.0]), expected)


@pytest.mark.parametrize(
    ("name", "peer", "arguments"),
    [
        ("SGD", SGDOptimizer, {"momentum": 0}),
        ("Momentum", SGDOptimizer, {"nesterov": False}),
        ("Nesterov", SGDOptimizer, {}),
        ("Adam", AdamOptimizer, {}),
    ],
)
def test_defaults_take_the_steps_of_scikit_learn(name, peer, arguments):
    position = np.zeros(GRADIENTS.shape[1])
    theirs = peer([position], RATE, **arguments)
    for g in GRADIENTS:
        theirs.update_params([position], [g])
    assert_allclose(changes(OPTIMIZERS[name](), GRADIENTS).sum(axis=0), position, rtol=1e-12)


@each_optimizer
def test_finds_the_bottom_of_a_bowl(optimizer):
    bottom, steepness = np.array([0.5, -0.25, 0.1]), np.array([1.0, 3.0, 10.0])
    position, step = np.zeros(3), stepper(optimizer, rate=0.02)
    for _ in range(3000):
        position += step(steepness * (position - bottom))
    assert_allclose(position, bottom, atol=0.02)


@each_optimizer
def test_is_linear_exactly_when_it_says_so(optimizer):
    one, other = GRADIENTS, GRADIENTS[::-1] ** 2
    apart = 2 * changes(optimizer, one) + changes(optimizer, other)
    assert np.allclose(changes(optimizer, 2 * one + other), apart) == optimizer.linear


@each_optimizer
def test_no_gradient_brings_no_change(optimizer):
    assert_array_equal(changes(optimizer, np.zeros((3, 2), np.float32)), 0)


@each_optimizer
@pytest.mark.parametrize("scale", [1e-25, 1, 1e15])
def test_float32_stays_float32_and_accurate(optimizer, scale):
    single = changes(optimizer, (GRADIENTS * scale).astype(np.float32))
    double = changes(optimizer, GRADIENTS * scale)
    assert single.dtype == np.float32
    assert_allclose(single, double, rtol=0, atol=1e-5 * abs(double).max())


@each_optimizer
def test_optimizer_pickles(optimizer):
    assert pickle.loads(pickle.dumps(optimizer)) == optimizer


@pytest.mark.parametrize(("length", "factor"), [(0, 1), (1, 1), (2, 1), (8, 0.25)])
def test_clipping_shortens_only_a_gradient_that_is_too_long(length, factor):
    assert clipping_factor(length**2, limit=2) == factor
