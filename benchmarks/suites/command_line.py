"""Whole `ranvier` processes, beside the scripts that one would write in their place."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import synthetic
from benchmarks.duels import beside, duel, tabulate
from benchmarks.options import Options
from benchmarks.tables import Bytes, Row, Seconds, at_most
from benchmarks.workload import SEED

FEATURES, CLASSES, HIDDEN = 16, 2, (128, 128)
MODELS = {
    "a plain network": ["--hidden", ",".join(map(str, HIDDEN)), "--epochs", "3"],
    "the default model": [],
}

PREDICT = """
import pickle, sys
import pandas as pd

with open(sys.argv[1], "rb") as file:
    model = pickle.load(file)
answers = pd.DataFrame(model.predict_proba(pd.read_csv(sys.argv[2])), columns=model.classes_)
answers.insert(0, "prediction", model.classes_[answers.to_numpy().argmax(axis=1)])
answers.to_csv(sys.stdout, index=False)
"""

TRAIN = """
import sys
import pandas as pd
from ranvier import AutoClassifier

frame = pd.read_csv(sys.argv[1])
labels = frame.pop(sys.argv[2])
AutoClassifier(effort=sys.argv[3], random_state=0).fit(frame, labels).save(sys.argv[4])
"""

# A child's peak memory counts its parent's at the fork, so a small process goes between.
PEAK_MEMORY = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit)
"""


def python(*arguments: object, output: int = subprocess.DEVNULL) -> str:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # As in an installed copy.
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, stdout=output, stderr=subprocess.PIPE, env=environment, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return done.stdout


ranvier = partial(python, "-m", "ranvier")


@contextmanager
def prepared(rows: int) -> Iterator[Path]:
    """A folder with so many rows to predict from, each of `MODELS`, and scikit-learn's pickle."""
    X, y = synthetic(20_000, FEATURES, CLASSES)
    frame = pd.DataFrame(X.astype(float).round(4)).add_prefix("feature_")
    labels = np.array(["no", "yes"])[y]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame.assign(y=labels)[:5_000].to_csv(folder / "train.csv", index=False)
        for model, options in MODELS.items():
            ranvier(
                "train", folder / "train.csv", "--target", "y", "--out", folder / model, *options
            )
        peer = make_pipeline(StandardScaler(), MLPClassifier(HIDDEN, max_iter=3, random_state=SEED))
        (folder / "pickle").write_bytes(pickle.dumps(peer.fit(frame, labels)))
        header, *lines = frame.to_csv(index=False).splitlines(keepends=True)
        with (folder / "rows.csv").open("w") as file:
            file.write(header)
            for start in range(0, rows, len(lines)):
                file.writelines(lines[: rows - start])
        yield folder


def race(folder: Path, model: str, options: Options):
    ours = partial(ranvier, "predict", folder / model, folder / "rows.csv")
    theirs = partial(python, "-c", PREDICT, folder / "pickle", folder / "rows.csv")
    return duel(ours, theirs, options, "pandas and scikit-learn")


def show_help(options: Options) -> Iterator[Row]:
    ranvier("--help")
    result = duel(partial(ranvier, "--help"), partial(python, "-c", ""), options, "Python alone")
    yield result.row("ranvier --help") | at_most(0.2, Seconds(result.ours.seconds))


def few_rows(options: Options) -> Iterator[Row]:
    with prepared(100) as folder:
        for model in MODELS:
            yield race(folder, model, options).faster(f"predict 100 rows, with {model}", 1)


def many_rows(options: Options) -> Iterator[Row]:
    rows = options.rows(5_000_000)
    with prepared(rows) as folder:
        what = f"predict {rows:,} rows of {FEATURES} numbers"
        yield race(folder, "a plain network", options).faster(f"{what}, with a plain network", 3)
        for model in MODELS:
            command = (
                sys.executable,
                "-m",
                "ranvier",
                "predict",
                folder / model,
                folder / "rows.csv",
            )
            peak = Bytes(python("-c", PEAK_MEMORY, *command, output=subprocess.PIPE))
            yield beside(f"memory to {what}, with {model}", peak, "", "") | at_most(500e6, peak)


def train(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "adult.csv"), Path(folder, "model")
        frame = pd.read_csv(options.data_path("tabular/adult.csv.gz"))
        frame[: options.rows(len(frame))].to_csv(data, index=False)
        for effort in ("fast", "default"):
            ours = partial(
                ranvier, "train", data, "--target", "income", "--out", out, "--effort", effort
            )
            theirs = partial(python, "-c", TRAIN, data, "income", effort, out)
            result = duel(ours, theirs, options, "the same fit in Python")
            limit = 1.1 * result.theirs.seconds + 1
            yield result.row(f"train on adult, {effort}") | at_most(
                limit, Seconds(result.ours.seconds)
            )


CASES = {"help": show_help, "predict_few": few_rows, "predict_many": many_rows, "train": train}
run = partial(tabulate, "Command line", CASES)
