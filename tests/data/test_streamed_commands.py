"""`ranvier train` on tables beyond `--max-memory`, and every command on folders of them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from ranvier import load
from ranvier.auto import configurations
from ranvier.cli.commands import app
from tests.storage.reading import read_table

NETWORK = "--hidden 16 --epochs 4 --learning-rate 0.01"


def run(words):
    return CliRunner().invoke(app, words.split(), catch_exceptions=False)


@pytest.mark.parametrize("recipe", [NETWORK, "--effort fast", f"{NETWORK} --group shop"])
def test_a_folder_as_a_spreadsheet_writes_it_is_streamed(frame, recipe, monkeypatch):
    monkeypatch.setattr(configurations, "QUICK_ROWS", 0)
    table = frame.assign(shop=[f"shop {row % 200}" for row in range(len(frame))])
    table.loc[[10, 9000], "label"] = None, "rare"
    Path("parts").mkdir()
    for start in (0, 6000):
        table[start : start + 6000].to_csv(f"parts/{start}.csv", index=False, sep=";", decimal=",")
    words = "--target label --max-memory 2MB --out m.ranvier --json --test parts/0.csv"
    result = run(f"train parts {words} {recipe}")
    assert "Read 12,000 rows" in result.stderr
    assert "are streamed from disk" in result.stderr
    assert "left out 1 row without a target" in result.stderr
    scores = json.loads(result.stdout)
    assert min(scores[rows]["scores"]["accuracy"] for rows in ("held_out", "test")) > 0.85
    assert "rare" in load("m.ranvier").classes_
    assert len(run("predict m.ranvier parts").stdout.splitlines()) == 12_001
    assert "would overwrite an input" in run("predict m.ranvier parts --out parts/0.csv").stderr


def test_a_row_of_totals_is_not_streamed(frame):
    table = frame.assign(price=10 * frame.a + 50)[["label", "a", "b", "price"]]
    table.to_csv("t.csv", index=False)
    with Path("t.csv").open("a") as file:
        file.write("Total,0,0,1e30\n")
    result = run(f"train t.csv --target price --max-memory 300kB --out m.ranvier {NETWORK}")
    assert "data row 12001 holds totals" in result.stderr
    assert load("m.ranvier").score(table, table.price) > 0.99


def test_the_time_limit_ends_a_streamed_epoch(frame):
    frame.to_parquet("t.parquet")
    run(f"train t.parquet --target label --max-memory 300kB --out m --time-limit 1e-9 {NETWORK}")
    assert 0 < load("m").network.t_ < 2_000


def test_the_files_of_a_folder_join_by_name_and_in_order():
    for folder, number, cells in [("k=a%2Fb", 10, [2.5]), ("k=a%2Fb", 9, [1]), ("k=NULL", 1, [])]:
        Path("t", folder).mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"x": cells}).to_parquet(f"t/{folder}/part-{number}.parquet")
    Path("t/_temporary").mkdir()
    Path("t/_temporary/part-0.parquet").write_text("half written")
    table = read_table("t")
    assert {name: cells.tolist() for name, cells in table.columns.items()} == {
        "x": [1, 2.5],
        "k": ["a/b", "a/b"],
    }
    assert table.describe("x", np.array([False, True])).endswith(
        f"data row 1 of {Path('t/k=a%2Fb/part-10.parquet')}"
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("b.csv", "x,z\n1,2\n", "a.csv has the column 'y', which t.b.csv lacks"),
        ("b.csv", "x;y\n1.500;2\n", "must be written alike"),
        ("b.parquet", "x", "must be of one kind"),
    ],
)
def test_files_that_do_not_belong_together_are_named(name, text, cause):
    Path("t").mkdir()
    Path("t/a.csv").write_text("x,y\n1,2\n")
    Path("t", name).write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_table("t")
