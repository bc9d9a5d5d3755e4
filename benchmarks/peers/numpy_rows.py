"""The MNIST recipe as a per-row NumPy loop: dense, in float32, with no large temporary array."""

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits


def epoch(X: np.ndarray, y: np.ndarray, hidden: int, rate: float) -> tuple[np.ndarray, ...]:
    random = np.random.default_rng(0)
    one_hot = np.eye(y.max() + 1, dtype=np.float32)
    shapes = (X.shape[1], hidden), hidden, (hidden, len(one_hot))
    first, bias, second = (random.uniform(-0.5, 0.5, shape).astype(np.float32) for shape in shapes)
    outer = np.empty_like(first)
    with threadpool_limits(1, "blas"):  # Threads only slow products this small.
        for x, label in zip(X, y, strict=True):
            h = expit(x @ first + bias)
            a = expit(h @ second)
            output_step = rate * (a - one_hot[label]) * a * (1 - a)
            hidden_step = (second @ output_step) * h * (1 - h)
            second -= np.dot(h[:, None], output_step[None])
            first -= np.dot(x[:, None], hidden_step[None], out=outer)  # Faster than np.outer.
            bias -= hidden_step
    return first, bias, second
