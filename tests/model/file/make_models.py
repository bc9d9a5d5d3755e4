"""Write a small model of each kind, with rows and their predictions, for later releases to open.

Usage: python tests/model/file/make_models.py tests/model/file/models/<format version>

Run it once for each new format version or kind of model. It replaces no file.
"""

import json
import struct
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from ranvier import (
    Activation,
    AutoClassifier,
    AutoRegressor,
    Loss,
    MLPClassifier,
    MLPRegressor,
    load,
)
from ranvier.auto.configurations import MemberConfig, Portfolio
from ranvier.cli.commands import app
from ranvier.formulas import log1p, sqrt

X = np.random.default_rng(0).normal(size=(60, 3)).round(2)
SMALL = {"hidden_layer_sizes": (4,), "max_iter": 20, "learning_rate_init": 0.05, "random_state": 0}


def classifier():
    model = MLPClassifier(class_weight={"a": 2.0}, n_iter_no_change=np.inf, dropout=0.1, **SMALL)
    return model.fit(X, np.array(list("abc"))[X.argmax(1)]), X.tolist()


def multilabel():
    return MLPClassifier(solver="sgd", precision="float32", **SMALL).fit(X, X > 0), X.tolist()


def quantiles():
    model = MLPRegressor(loss="quantile", quantile=(0.1, 0.9), early_stopping=True, **SMALL)
    return model.fit(X, X.sum(1)), X.tolist()


def own_formulas():
    bent = Activation(lambda z: z + sqrt(z * z + 1), lambda z, a: a / sqrt(z * z + 1), "bent")
    cauchy = Loss(lambda z, y: log1p((z - y) ** 2), lambda z, y: 2 * (z - y) / (1 + (z - y) ** 2))
    return MLPRegressor(loss=cauchy, activation=bent, **SMALL).fit(X, X[:, :2]), X.tolist()


def from_command_line(files, data, *options):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        out = f"{folder}/model.ranvier"
        arguments = ["train", f"{folder}/{data}", "--out", out, "--hidden", "4", "--epochs", "20"]
        app([*arguments, "--learning-rate", "0.05", *options], standalone_mode=False)
        return load(out)


def table(target):
    rows = [
        [f"r{i}", f"{a} kg".replace(".", ","), f"{i % 28 + 1}/3/2024", "xy"[a + b > 0], str(a + c)]
        for i, (a, b, c) in enumerate(X.tolist())
    ]
    names = ["id", "mass", "day", "sort", "sum"]
    content = "\n".join(map(";".join, [names, *rows])).encode()
    model = from_command_line({"t.csv": content}, "t.csv", "--target", target)
    return model, [
        [c for name, c in zip(names, row, strict=True) if name != target] for row in rows
    ]


def images():
    pixels = np.random.default_rng(0).integers(0, 256, (60, 2, 3), np.uint8)
    labels = (pixels[:, 0, 0] // 90 + 5).tobytes()
    files = {
        "train-images-idx3-ubyte": struct.pack(">4I", 0x803, 60, 2, 3) + pixels.tobytes(),
        "train-labels-idx1-ubyte": struct.pack(">2I", 0x801, 60) + labels,
    }
    return from_command_line(files, ""), pixels.tolist()


def ensemble(model, rows, y, **others):
    configs = [MemberConfig(width=3, depth=1, epochs=4, curve_units=units) for units in (1, 2)]
    with patch("ranvier.auto.configurations.choose", return_value=Portfolio(tuple(configs), 3, 1)):
        return model.fit(rows, y, **others), rows


def forecast():
    days = np.arange(300)
    rows = [[str(np.datetime64("2024-01-01") + day)] for day in range(400)]
    y = np.exp(days / 100) + np.random.default_rng(0).normal(0, 0.1, 300)
    model, _ = ensemble(AutoRegressor(random_state=0), rows[:300], y, times=days)
    assert model.model_.inputs.trends
    return model, rows[::-40]


def text():
    words = np.random.default_rng(0).choice(
        [a + b for a in "abcde" for b in ("ok", "ish")], (200, 5)
    )
    rows = [[" ".join(each)] for each in words]
    model = AutoClassifier(metric="f1", random_state=0)
    ensemble(model, rows, (words == "aok").any(axis=1))
    assert model.model_.inputs.texts
    return model, rows


def aligned():
    images = np.zeros((120, 16, 16), int)
    images[:, 4:12, 4:12] = 255
    images[::2, 6:10, 6:10] = 0
    model, _ = ensemble(AutoClassifier(random_state=0), images, np.arange(120) % 2)
    assert model.model_.inputs.alignment
    return model, (255 - np.roll(images, 2, axis=1)).tolist()


def distilled():
    model, rows = ensemble(AutoRegressor(random_state=0), RAW_ROWS, X[:, 0])
    return model.distill(rows, hidden_layer_sizes=(3,)), rows


RAW_ROWS = [
    [a if i % 7 else None, "xyz"[i % 3], f"2024-03-{i % 28 + 1:02}", i // 20, int(b > 0)]
    for i, (a, b, _) in enumerate(X.tolist())
]
IMAGES = np.random.default_rng(0).integers(0, 256, (60, 2, 3)).tolist()

KINDS = {
    "auto_classes": lambda: ensemble(
        AutoClassifier(random_state=0), RAW_ROWS, np.array(list("abc"))[X.argmax(1)]
    ),
    "auto_regression": lambda: ensemble(AutoRegressor(random_state=0), RAW_ROWS, X[:, :2]),
    "auto_images": lambda: ensemble(AutoClassifier(random_state=0), IMAGES, X > 0),
    "auto_forecast": forecast,
    "auto_text": text,
    "auto_aligned": aligned,
    "distilled": distilled,
    "classifier": classifier,
    "multilabel": multilabel,
    "quantiles": quantiles,
    "own_formulas": own_formulas,
    "table_classes": lambda: table("sort"),
    "table_regression": lambda: table("sum"),
    "images": images,
}

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for kind, make in KINDS.items():
        if not (path := folder / f"{kind}.ranvier").exists():
            model, rows = make()
            model.save(path)
            methods = [
                m for m in ("predict", "predict_proba", "predict_interval") if hasattr(model, m)
            ]
            predictions = {name: getattr(model, name)(rows[:4]).tolist() for name in methods}
            path.with_suffix(".json").write_text(
                json.dumps({"rows": rows[:4], **predictions}) + "\n"
            )
