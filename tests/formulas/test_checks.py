import numpy as np
import pytest

from ranvier import Activation, Loss, check_gradients
from ranvier.formulas import exp, log, maximum, row_sum, sqrt, tanh, where
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.losses import LOSSES


@pytest.mark.parametrize("formula", [*ACTIVATIONS.values(), *LOSSES.values()], ids=repr)
def test_our_formulas_pass(formula):
    assert check_gradients(formula) < 1e-5


@pytest.mark.parametrize(
    "formula",
    [
        Activation(tanh, lambda z, a: 1 - z * z),
        Activation(tanh, lambda z, a: 1.001 - a * a),
        Activation(lambda z: maximum(z, 0.01 * z), lambda z, a: where(z > 0, 1, 0)),
        Activation(sqrt, lambda z, a: 0.5 / a),
        Loss(lambda z, y: (z - y) ** 2, lambda z, y: z - y),
        Loss(lambda z, y: 0.5 * (y * z) ** 2, lambda z, y: y * z),  # Right if y is 0 or 1.
        Loss(lambda z, y: y * (log(row_sum(exp(z))) - z), lambda z, y: -y),
    ],
)
def test_wrong_slopes_are_caught(formula):
    with pytest.raises(ValueError, match="not the derivative"):
        check_gradients(formula)


def test_the_message_says_where():
    wrong = Loss(lambda z, y: (z - y) ** 2, lambda z, y: z - y, "mine")
    with pytest.raises(
        ValueError, match=r"mine.*1 of 2 points. At z=3, y=1 it is 2, but .* give 4"
    ):
        check_gradients(wrong, z=[1, 3], y=[1, 1])


@pytest.mark.parametrize(("slope", "right"), [(-1, True), (0, True), (1, True), (1.1, False)])
def test_at_a_kink_any_slope_between_the_two_sides_is_right(slope, right):
    formula = Activation(abs, lambda z, a: slope)
    if right:
        assert check_gradients(formula, z=0) < 1e-9
    else:
        with pytest.raises(ValueError, match="At z=0 "):
            check_gradients(formula, z=0)


def test_chosen_points_and_settings_for_each_output():
    assert check_gradients(Activation(sqrt, lambda z, a: 0.5 / a), z=np.linspace(0.1, 9)) < 1e-9
    assert check_gradients(LOSSES["quantile"].with_settings(level=(0.1, 0.9))) < 1e-7
    gamma = Loss(lambda z, y: z - log(y) + y * exp(-z), lambda z, y: 1 - y * exp(-z), output="exp")
    assert check_gradients(gamma, y=[0.5, 2, 9]) < 1e-7
    assert check_gradients(gamma) < 1e-5


def test_bad_arguments():
    with pytest.raises(TypeError, match="Activation or a Loss"):
        check_gradients(np.tanh)
    with pytest.raises(ValueError, match="shape"):
        check_gradients(LOSSES["huber"], z=[1, 2], y=[1])
