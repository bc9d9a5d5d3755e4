"""A model on its way out: distilled, in ONNX Runtime, in C, and given images of any form."""

from __future__ import annotations

import ctypes
import re
import subprocess
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.duels import beside, duel, tabulate
from benchmarks.options import Options
from benchmarks.suites.accuracy.contenders import catboost, geometric_mean, measured, peer_results
from benchmarks.suites.accuracy.others import MIXED_TABLES
from benchmarks.suites.accuracy.splits import Split, chosen_splits
from benchmarks.tables import Bytes, Number, Row, Seconds, Share, at_least, at_most
from benchmarks.timing import least_seconds, timed
from ranvier import AutoClassifier
from ranvier.storage.idx import read_idx_folder

CALLS, FONTS = 200, Path("/usr/share/fonts")
C_LOOP = """
void loop(const model_input *rows, long count) {
    static model_output output;
    for (long i = 0; i < count; i++) model_predict(rows + i, &output);
}
"""


@cache
def _distilled(split: Split):
    return timed(partial(measured("default", split).model.distill, split.X))


def _predicting(model, split: Split) -> Callable:
    return model.predict if split.is_regression else model.predict_proba


def _mixed_splits(options: Options, rows: int | None = None) -> list[Split]:
    """Unless tables are named, a few that have text."""
    splits = [each for each in chosen_splits(options, rows) if each.number == options.splits[0]]
    return [each for each in splits if options.tables or each.table in MIXED_TABLES]


def distilled_error(options: Options) -> Iterator[Row]:
    ratios = {"the ensemble": [], "CatBoost": []}
    for split in chosen_splits(options):
        seconds, model = _distilled(split)
        error, whole = split.error_of(model, split.X_test), measured("default", split).error
        ratios["the ensemble"].append(error / whole)
        peer = peer_results(split, options, ("catboost",))["catboost"]
        ratios["CatBoost"].append(error / peer.error)
        what = f"{split.table}, distilled in {Seconds(seconds)}"
        yield beside(what, Number(error), "the ensemble", Number(whole))
        with TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model.ranvier"))
            yield {"what": f"{split.table}: its file"} | at_most(200e3, Bytes(path.stat().st_size))
    for (rival, each), limit in zip(ratios.items(), (1.03, 1), strict=True):
        what = f"error over {rival}'s, geometric mean"
        yield {"what": what} | at_most(limit, Number(geometric_mean(each)))


def distilled_speed(options: Options) -> Iterator[Row]:
    """CatBoost's text is filled in beforehand."""
    for split in _mixed_splits(options):
        rows = split.X_test.sample(options.rows(100_000), replace=True, random_state=0)
        ours = partial(_predicting(_distilled(split).result, split), rows)
        peer = _predicting(measured("catboost", split).model, split)
        result = duel(ours, partial(peer, catboost(split)[1](rows)), options, "CatBoost")
        yield result.faster(f"{len(rows):,} raw rows of {split.table}", 1)


def c_row(options: Options) -> Iterator[Row]:
    for split in _mixed_splits(options):
        seconds = _seconds_in_c(_distilled(split).result, split.X_test[:CALLS])
        yield {"what": f"a raw row of {split.table}, cc -O2"} | at_most(10e-6, Seconds(seconds))


def _seconds_in_c(model, frame: pd.DataFrame) -> float:
    with TemporaryDirectory() as folder:
        model.to_c(source := Path(folder, "model.c"))
        header = source.with_suffix(".h").read_text()
        source.write_text(source.read_text() + C_LOOP)
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", source, "-lm", "-o", f"{source}.so"], check=True
        )
        loop = ctypes.CDLL(f"{source}.so").loop
    kinds = {"double ": ctypes.c_double, "const char *": ctypes.c_char_p}
    fields = [
        (name, kinds[kind]) for kind, name in re.findall(r'    (.*?)x_\w+; /\* "(.*)":', header)
    ]
    row = type("Row", (ctypes.Structure,), {"_fields_": fields})
    columns = [
        frame[name].fillna("").astype(str).str.encode("utf-8")
        if kind is ctypes.c_char_p
        else frame[name]
        for name, kind in fields
    ]
    rows = (row * len(frame))(*zip(*columns, strict=True))
    return least_seconds(partial(loop, rows, ctypes.c_long(len(rows))), budget=0.3)[0] / len(rows)


def onnx_row(options: Options) -> Iterator[Row]:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    for split in _mixed_splits(options, 2000):
        model, row = measured("default", split).model, split.X_test.dropna()[:1]
        with TemporaryDirectory() as folder:
            model.to_onnx(path := Path(folder, "model.onnx"))
            session = onnxruntime.InferenceSession(path, settings)
        feed = {
            each.name: row[[each.name]].to_numpy(object if "string" in each.type else float)
            for each in session.get_inputs()
        }
        # A regressor's file always computes its intervals.
        predict = model.predict_interval if split.is_regression else model.predict_proba
        in_onnx = _repeated(partial(session.run, None, feed))
        for form, cells in {"a frame": row, "a dict": row.to_dict("records")[0]}.items():
            own = _repeated(partial(predict, cells))
            result = duel(in_onnx, own, options, f"ranvier, given {form}").per(CALLS)
            yield result.costs(f"a raw row of {split.table} in ONNX Runtime", 1.5)


def _repeated(call: Callable) -> Callable:
    return lambda: [call() for _ in range(CALLS)]


def images(options: Options) -> Iterator[Row]:
    """After 6,000 of MNIST's training images. Fonts are all that the machine has with digits."""
    from PIL import Image

    (X, y), (X_test, y_test) = read_idx_folder(options.data_path("mnist"))
    X_test, y_test = (each[: options.rows(len(each))] for each in (X_test, y_test))
    halved = np.array([Image.fromarray(each).resize((14, 14)) for each in X_test])
    forms = {
        "inverted": 255 - X_test,
        "shifted by 3 pixels both ways": np.pad(X_test, [(0, 0), (3, 0), (3, 0)])[:, :28, :28],
        "halved, on a canvas of 40": np.pad(halved, [(0, 0), (3, 23), (20, 6)]),
    }
    for augment in (False, True):
        model = AutoClassifier(augment=augment, random_state=0).fit(X[:6000], y[:6000])
        usual = Share(1 - model.score(X_test, y_test))
        for form, changed in forms.items():
            error = Share(1 - model.score(changed, y_test))
            row = beside(f"error, {form}, augment={augment}", error, "unchanged", usual)
            yield row | at_most(2, Number(error / usual))
    right = [model.predict(image[None])[0] == digit for image, digit in _rendered_digits()]
    what = f"right, of {len(right)} digits in {len(right) // 10} fonts, augment=True"
    yield {"what": what} | at_least(0.9, Share(np.mean(right)))


def _rendered_digits() -> Iterator[tuple[np.ndarray, int]]:
    """Dark on white, from 14 to 300 pixels high, anywhere on a canvas of any shape."""
    from PIL import Image, ImageDraw, ImageFont

    random = np.random.default_rng(1)
    for file in sorted(FONTS.rglob("*.ttf")):
        font = ImageFont.truetype(file, size := int(random.choice([14, 20, 32, 60, 120, 300])))
        for digit in range(10):
            width, height = (size * random.uniform(1.3, 3, 2)).astype(int)
            image = Image.new("L", (width, height), 255)
            corner = random.uniform(0, [width - size, height - 1.25 * size])
            ImageDraw.Draw(image).text(tuple(corner), str(digit), 0, font)
            yield np.asarray(image), digit


CASES = {
    case.__name__: case for case in (distilled_error, distilled_speed, c_row, onnx_row, images)
}
run = partial(tabulate, "Shipping", CASES)
