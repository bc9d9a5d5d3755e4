"""Draw the race from its figures: `python -m benchmarks.chart race.json race.svg`."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib import pyplot, rcParams

from benchmarks.tables import Times

COLOURS = {"ranvier": "#d1495b", "jax": "#00798c", "torch": "#edae49", "sklearn": "#8d99ae"}
NAMES = {"jax": "JAX", "torch": "PyTorch", "sklearn": "scikit-learn"}


def draw(report: dict, rows: list[dict], picture: Path) -> None:
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "race", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(8, 1.2 + 0.65 * len(rows)), layout="constrained")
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
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.08, y=0.01)
    axes.set_title(f"Training speed over the fastest peer's{report['label']}")
    axes.set_xlabel(f"{report['machine']['cores']} cores of {report['machine']['processor']}")
    figure.legend(loc="outside lower center", ncols=len(contenders), frameon=False)
    figure.savefig(picture, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("figures", type=Path, help="what `race --json` or `shapes --json` wrote")
    parser.add_argument("picture", type=Path, help="the .svg or .png file to write")
    paths = parser.parse_args()
    report = json.loads(paths.figures.read_text())
    for table in report["tables"]:
        if rows := [row for row in table["rows"] if "share of peak" in row]:
            return draw(report, rows, paths.picture)
    parser.error(f"{paths.figures} holds no race")


if __name__ == "__main__":
    main()
