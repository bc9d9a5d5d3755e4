"""Watch a decision boundary form: a network learns three spirals, and some epochs become frames.

Usage: python examples/boundary.py [boundary.gif]. It needs the `report` extra.
"""

import sys

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure

from ranvier import MLPClassifier, plots


def spirals(rows=300):
    random = np.random.default_rng(0)
    arm, radius = np.arange(rows) % 3, random.uniform(0.15, 2, rows)
    angle = 2 * np.pi * arm / 3 + 2.6 * radius + random.normal(0, 0.2, rows)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), arm


def animate(path, epochs=60, frames=20):
    X, y = spirals()
    figure = Figure((7.2, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    writer = PillowWriter(fps=4)
    shown = np.geomspace(1, epochs, frames).round()  # The first epochs change most.

    def draw(model, epoch):
        if epoch.number in shown:
            left.clear()
            right.clear()
            plots.decision_boundary(model, X, y, ax=left).get_legend().remove()
            plots.learning_curves(model, ax=right)
            left.set_title(f"Epoch {epoch.number}: {model.score(X, y):.0%} right")
            right.set(xlim=(0, epochs), yscale="linear", ylim=(0, 1.2))
            writer.grab_frame()

    model = MLPClassifier(
        hidden_layer_sizes=(16, 16),
        activation="tanh",
        batch_size=50,
        learning_rate="cosine",
        learning_rate_init=0.02,
        max_iter=epochs,
        n_iter_no_change=np.inf,
        callbacks=draw,
        random_state=0,
    )
    with writer.saving(figure, path, dpi=72):
        return model.fit(X, y).score(X, y)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "boundary.gif"
    print(f"Wrote {path}: {animate(path):.0%} of the points end up right")
