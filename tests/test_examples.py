"""The examples run, and reach what they claim."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_iris

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_iris_recipe_does_not_need_a_lucky_seed():
    network = runpy.run_path(str(EXAMPLES / "iris.py"))["network"]
    X, y = load_iris(return_X_y=True)
    # Rounding decides each fit, and 7 in 10 succeed: 20 seeds would fail on 1 processor in 20.
    right = [np.sum(network(seed).fit(X, y).predict(X) == y) for seed in range(101)]
    assert np.median(right) >= 148


def test_iris_prints_the_falling_loss_and_the_wrong_rows(capsys):
    runpy.run_path(str(EXAMPLES / "iris.py"), run_name="__main__")
    out = capsys.readouterr().out
    losses = list(map(float, re.findall(r"^ *\d+ +(\d\.\d+)", out, re.MULTILINE)))
    assert losses[-1] < losses[0] / 10
    assert out.endswith(f"\n{150 - out.count(' sure)')} of 150 right\n")


def test_the_animation_has_a_frame_for_each_epoch_shown(tmp_path):
    animate = runpy.run_path(str(EXAMPLES / "boundary.py"))["animate"]
    assert animate(tmp_path / "boundary.gif", frames=3) > 0.95
    with Image.open(tmp_path / "boundary.gif") as animation:
        assert animation.n_frames == 3


def run_mnist(folder, epochs, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["mnist.py", str(folder), "--epochs", str(epochs)])
    runpy.run_path(str(EXAMPLES / "mnist.py"), run_name="__main__")
    errors = re.findall(r"test error +([\d.]+)% +[\d.]+ s", capsys.readouterr().out)
    assert len(errors) == epochs
    return list(map(float, errors))


def test_the_mnist_recipe_learns_small_digits(idx_folder, monkeypatch, capsys):
    errors = run_mnist(idx_folder, 40, monkeypatch, capsys)
    assert errors[-1] < min(errors[0], 30)


def test_the_demo(capsys):
    runpy.run_path(str(EXAMPLES / "digits.py"), run_name="__main__")
    assert float(re.search(r"([\d.]+)% of 450 unseen", capsys.readouterr().out)[1]) > 95
