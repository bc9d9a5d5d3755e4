"""`backpropagate` agrees with finite differences, and with a step of training."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss

from ranvier import AutoClassifier, MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_iris(return_X_y=True)
PLAIN = {"activation": "tanh", "max_iter": 2, "random_state": 0, "alpha": 0, "momentum": 0}


@pytest.mark.parametrize("y", [y, y == 1])
def test_the_gradients_are_the_slopes_of_the_log_loss(y):
    model = MLPClassifier((3, 2), **PLAIN).fit(X, y)
    found = model.backpropagate(X, y)
    assert found.loss == pytest.approx(log_loss(y, model.predict_proba(X)))
    np.testing.assert_allclose(found.layers[1].activations, model.hidden_activations(X))
    gradients = [each.weight_gradients for each in found.layers]
    gradients += [each.bias_gradients for each in found.layers]
    for array, gradient in zip(model.coefs_ + model.intercepts_, gradients, strict=True):
        for place, value in np.ndenumerate(array.copy()):
            losses = []
            for array[place] in (value + 1e-6, value - 1e-6, value):
                losses.append(log_loss(y, model.predict_proba(X)))
            assert gradient[place] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-7)


@pytest.mark.parametrize(
    ("kind", "y", "loss"), [(MLPClassifier, y, "hinge"), (MLPRegressor, X[:, :2], "huber")]
)
def test_a_step_of_gradient_descent_follows_them(kind, y, loss):
    model = kind(**PLAIN, solver="sgd", learning_rate_init=0.1, loss=loss).fit(X, y)
    found, stepped = model.backpropagate(X, y), copy.deepcopy(model).partial_fit(X, y)
    for layer, weights in zip(found.layers, stepped.coefs_, strict=True):
        np.testing.assert_allclose(layer.weights - 0.1 * layer.weight_gradients, weights)
        np.testing.assert_allclose(layer.inputs.T @ layer.deltas / len(X), layer.weight_gradients)


def test_a_member_of_an_ensemble():
    model = AutoClassifier(effort="fast", random_state=0).fit(X, y)
    weights = model.model_.ensemble.weights
    passes = [model.backpropagate(X[:5], y[:5], member=i).layers[-1] for i in range(len(weights))]
    odds = np.exp(sum(weight * each.sums for weight, each in zip(weights, passes, strict=True)))
    np.testing.assert_allclose(odds.T / odds.sum(axis=1), model.predict_proba(X[:5]).T, atol=1e-5)
    np.testing.assert_allclose(
        passes[0].deltas, passes[0].activations - np.eye(3)[y[:5]], atol=1e-6
    )
    with pytest.raises(ValueError, match="member must be an index"):
        model.backpropagate(X, y, member=len(weights))


def test_the_display_is_short_and_keeps_names_as_text():
    frame = pd.DataFrame(X, columns=["<b>a</b>", "b", "c", "d"])
    found = MLPClassifier((300,), **PLAIN).fit(frame, y).backpropagate(frame, y)
    lines = repr(found).splitlines()
    assert len(lines) < 70
    assert max(map(len, lines)) < 110
    first = next(line for line in lines if line.startswith("gradient from <b>a</b>"))
    assert float(first.split()[3]) == pytest.approx(found.layers[0].weight_gradients[0, 0], 1e-3)
    assert "<b>" not in found._repr_html_()
    assert "gradient from &lt;b&gt;a" in found._repr_html_()
