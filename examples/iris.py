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
    predicted = network().fit(iris.data, species).predict(iris.data)
    print(f"{'predicted':12}truth")
    for guess, truth in zip(predicted, species, strict=True):
        print(f"{guess:12}{truth}{'' if guess == truth else '  <- wrong'}")
    print(f"{np.sum(predicted == species)} of {len(species)} right")
