"""Write a small model of each kind, with rows and their answers, for later releases to open.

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
    pictures = np.random.default_rng(0).integers(0, 256, (60, 2, 3), np.uint8)
    labels = (pictures[:, 0, 0] // 90 + 5).tobytes()
    files = {
        "train-images-idx3-ubyte": struct.pack(">4I", 0x803, 60, 2, 3) + pictures.tobytes(),
        "train-labels-idx1-ubyte": struct.pack(">2I", 0x801, 60) + labels,
    }
    return from_command_line(files, ""), pictures.tolist()


def ensemble(model, rows, y):
    designs = [
        MemberConfig(width=3, depth=1, epochs=4, curve=c, curve_units=2) for c in ("ramp", "wave")
    ]
    with patch("ranvier.auto.configurations.choose", return_value=Portfolio(tuple(designs), 3, 1)):
        return model.fit(rows, y), rows


RAW_ROWS = [
    [a if i % 7 else None, "xyz"[i % 3], f"2024-03-{i % 28 + 1:02}", i // 20, int(b > 0)]
    for i, (a, b, _) in enumerate(X.tolist())
]
PICTURES = np.random.default_rng(0).integers(0, 256, (60, 2, 3)).tolist()

KINDS = {
    "auto_classes": lambda: ensemble(
        AutoClassifier(random_state=0), RAW_ROWS, np.array(list("abc"))[X.argmax(1)]
    ),
    "auto_amounts": lambda: ensemble(AutoRegressor(random_state=0), RAW_ROWS, X[:, :2]),
    "auto_images": lambda: ensemble(AutoClassifier(random_state=0), PICTURES, X > 0),
    "classifier": classifier,
    "multilabel": multilabel,
    "quantiles": quantiles,
    "own_formulas": own_formulas,
    "table_classes": lambda: table("sort"),
    "table_amounts": lambda: table("sum"),
    "images": images,
}

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for kind, make in KINDS.items():
        if not (path := folder / f"{kind}.ranvier").exists():
            model, rows = make()
            model.save(path)
            methods = [name for name in ("predict", "predict_proba") if hasattr(model, name)]
            answers = {name: getattr(model, name)(rows[:4]).tolist() for name in methods}
            path.with_suffix(".json").write_text(json.dumps({"rows": rows[:4], **answers}) + "\n")
