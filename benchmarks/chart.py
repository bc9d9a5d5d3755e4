"""Draw a race, or error against time: `python -m benchmarks.chart race.json race.svg`."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib import pyplot, rcParams

from benchmarks.tables import Times

COLOURS = {"ranvier": "#d1495b", "jax": "#00798c", "torch": "#edae49", "sklearn": "#8d99ae"}
NAMES = {"jax": "JAX", "torch": "PyTorch", "sklearn": "scikit-learn"}


def race(rows: list[dict]) -> pyplot.Axes:
    _, axes = pyplot.subplots(figsize=(8, 1.2 + 0.65 * len(rows)), layout="constrained")
    contenders = [name for name in COLOURS if name in rows[0]]
    fastest_peer = np.array([row["ranvier"] * row["measured"] for row in rows])
    places, height = np.arange(len(rows)), 0.8 / len(contenders)
    for i, name in enumerate(contenders):
        speeds = fastest_peer / [row[name] for row in rows]
        style = {"color": COLOURS[name], "label": NAMES.get(name, name), "align": "edge"}
        bars = axes.barh(places - 0.4 + i * height, speeds, height, **style)
        axes.bar_label(bars, [str(Times(speed)) for speed in speeds], padding=3, fontsize=8)
    axes.set_yticks(places, [row["case"] for row in rows])
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.01)
    axes.set(title="Training speed over the fastest peer's", xlabel="On")
    return axes


def frontier(rows: list[dict]) -> pyplot.Axes:
    _, axes = pyplot.subplots(figsize=(8, 4), layout="constrained")
    libraries = dict.fromkeys(row["library"] for row in rows)
    for library, colour in zip(libraries, COLOURS.values(), strict=False):
        own = {
            r["setting"]: (r["time to fit"], r["error"]) for r in rows if r["library"] == library
        }
        axes.plot(*np.transpose([*own.values()]), "o-", color=colour, label=library)
        for setting, point in own.items():
            offset = 4, (-12 if library == "LightGBM" else 5)
            axes.annotate(setting, point, offset, textcoords="offset points", fontsize=8)
    axes.set(xscale="log", title="Error over default CatBoost's", xlabel="Seconds to fit, on")
    axes.xaxis.set_major_formatter("{x:g}")
    return axes


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("figures", type=Path, help="what `race`, `shapes` or `frontier` wrote")
    parser.add_argument("picture", type=Path, help="the .svg or .png file to write")
    paths = parser.parse_args()
    report = json.loads(paths.figures.read_text())
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "race", "font.size": 9})
    for table in report["tables"]:
        for column, draw in {"share of peak": race, "time to fit": frontier}.items():
            if rows := [row for row in table["rows"] if column in row]:
                axes, machine = draw(rows), report["machine"]
                axes.set_title(axes.get_title() + report["label"])
                where = f"{machine['cores']} cores of {machine['processor']}"
                axes.set_xlabel(f"{axes.get_xlabel()} {where}")
                axes.spines[["top", "right"]].set_visible(False)
                axes.figure.legend(loc="outside lower center", ncols=len(COLOURS), frameon=False)
                return axes.figure.savefig(paths.picture, metadata={"Date": None})
    parser.error(f"{paths.figures} holds nothing to draw")


if __name__ == "__main__":
    main()
