"""Every activation and output in the registries, on NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.outputs import OUTPUTS

# The same functions by another route. A new activation fails until it has a line here.
PEERS = {
    "identity": lambda z: z,
    "relu": lambda z: z.clip(0),
    "leaky_relu": lambda z: np.where(z > 0, z, z / 100),
    "logistic": special.expit,
    "tanh": lambda z: 2 * special.expit(2 * z) - 1,
    "arctan": lambda z: np.angle(1 + 1j * z),
    "gudermannian": lambda z: np.arctan(np.sinh(z)),
    "smoothstep": lambda z: 2 * stats.beta.cdf((z + 1) / 2, 2, 2) - 1,
    "softsign": lambda z: np.sign(z) * (1 - 1 / (1 + abs(z))),
    "erf": lambda z: 2 * special.ndtr(z * np.sqrt(2)) - 1,
    "elu": lambda z: np.where(z > 0, z, np.exp(z) - 1),
    "selu": lambda z: np.where(z > 0, 1.0507009873554805 * z, 1.7580993408473766 * (np.exp(z) - 1)),
    "gelu": lambda z: z * special.ndtr(z),
    "silu": lambda z: z * special.expit(z),
    "mish": lambda z: z * np.tanh(np.logaddexp(0, z)),
    "hardswish": lambda z: z * stats.uniform.cdf(z, -3, 6),
    "softplus": lambda z: np.logaddexp(0, z),
}

# An even count of points steps over the corners at 0, 1 and 3.
Z = np.concatenate([np.linspace(-6, 6, 200), [-30, -19.5, 19.5, 20.5, 30]])
EXTREMES = [-1e15, -1e4, -100, -1e-30, 0, 1e-30, 100, 1e4, 1e15]
STEP = 1e-6

each_activation = pytest.mark.parametrize("activation", ACTIVATIONS.values(), ids=list(ACTIVATIONS))
each_output = pytest.mark.parametrize("output", OUTPUTS.values(), ids=list(OUTPUTS))


def value_and_slope(activation, z):
    a = activation.value(z)
    return np.stack([a, activation.slope(z, a)])


@each_activation
def test_value_agrees_with_a_peer(activation):
    assert_allclose(activation.value(Z), PEERS[activation.name](Z), rtol=1e-12, atol=1e-14)


@each_activation
def test_slope_agrees_with_finite_differences(activation):
    rise = activation.value(Z + STEP) - activation.value(Z - STEP)
    assert_allclose(value_and_slope(activation, Z)[1], rise / (2 * STEP), atol=1e-8)


@each_activation
def test_float32_stays_float32_and_accurate(activation):
    z = np.concatenate([Z, EXTREMES]).astype(np.float32)
    single = value_and_slope(activation, z)
    assert single.dtype == np.float32
    assert_allclose(single, value_and_slope(activation, z.astype(float)), rtol=2e-6, atol=3e-6)


@each_activation
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_inputs_neither_overflow_nor_steepen(activation, dtype):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        value, slope = value_and_slope(activation, np.array(EXTREMES, dtype))
    assert np.isfinite(value).all()
    assert (abs(slope) < 2).all()


@each_activation
def test_nan_is_passed_on_so_that_divergence_shows(activation):
    assert np.isnan(activation.value(np.array([np.nan])))


@each_activation
def test_activation_pickles(activation):
    copy = pickle.loads(pickle.dumps(activation))
    assert copy == activation
    assert_array_equal(value_and_slope(copy, Z), value_and_slope(activation, Z))


def test_relu_is_flat_at_zero_as_in_scikit_learn():
    assert value_and_slope(ACTIVATIONS["relu"], np.zeros(1))[1] == 0


@pytest.mark.parametrize("name", ["logistic", "softplus"])
def test_tiny_values_keep_their_digits(name):
    z = np.array([-20.0, -80.0, -700.0])
    assert_allclose(ACTIVATIONS[name].value(z), PEERS[name](z), rtol=1e-13)


def test_selu_keeps_a_standard_normal_standard():
    a = ACTIVATIONS["selu"].value(special.ndtri((np.arange(100_000) + 0.5) / 100_000))
    assert_allclose([a.mean(), a.var()], [0, 1], atol=1e-4)


@each_output
def test_output_agrees_with_a_peer(output):
    peers = PEERS | {"softmax": lambda z: special.softmax(z, axis=1), "exp": np.exp}
    z = Z.reshape(-1, 5)
    assert_allclose(output.value(z), peers[output.name](z), rtol=1e-12, atol=1e-14)


@each_output
def test_backward_agrees_with_finite_differences(output):
    z, upstream = np.random.default_rng(0).normal(0, 2, (2, 30, 4))
    rises = [upstream * (output.value(z + h) - output.value(z - h)) for h in STEP * np.eye(4)]
    assert_allclose(output.backward(z, upstream), np.sum(rises, axis=2).T / (2 * STEP), atol=1e-6)


@each_output
def test_output_pickles(output):
    assert pickle.loads(pickle.dumps(output)) == output


def test_softmax_of_huge_logits_is_exact():
    z = np.array([[1e4, -1e4, 0], [1e4, 1e4, -1e4], [-1e4, -2e4, -1e4]], np.float32)
    assert_array_equal(OUTPUTS["softmax"].value(z), [[1, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5]])
