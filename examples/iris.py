"""A classic experiment: six tanh units learn Fisher's irises by plain gradient descent.

The published result is 148 of the 150 training rows.
"""

import numpy as np
from sklearn.datasets import load_iris

from ranvier import MLPClassifier


def network(seed=0):
    return MLPClassifier(
        hidden_layer_sizes=(6,),
        activation="tanh",
        fit_intercept=(True, False),
        init="normal",
        init_scale=1,
        solver="sgd",
        momentum=0,
        alpha=0,
        batch_size=30,
        learning_rate="cosine",
        learning_rate_init=0.15,
        max_iter=3000,
        n_iter_no_change=np.inf,
        random_state=seed,
    )


if __name__ == "__main__":
    iris = load_iris()
    species = iris.target_names[iris.target]
    model = network().fit(iris.data, species)

    print("epoch    loss")
    for epoch in (1, 3, 10, 30, 100, 300, 1000, 3000):
        loss = model.loss_curve_[epoch - 1]
        print(f"{epoch:5}  {loss:.4f}  {'#' * round(50 * loss / model.loss_curve_[0])}")

    predicted, confidence = model.predict(iris.data), model.predict_proba(iris.data).max(axis=1)
    print()
    for row in np.flatnonzero(predicted != species):
        print(f"row {row + 1} is {species[row]}, not {predicted[row]} ({confidence[row]:.0%} sure)")
    print(f"{np.sum(predicted == species)} of {len(species)} right")
