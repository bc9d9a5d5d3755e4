"""The teaching pages stay true to the code that they show."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
QUOTATIONS = re.findall(
    r"^```py\n(.*?)^```$", (ROOT / "docs/backpropagation.md").read_text("utf-8"), re.M | re.S
)
TAUGHT = ("engines/reference", "formulas")


def whole_lines(code):
    return "\n" + "".join(line.strip() + "\n" for line in code.splitlines())


@pytest.fixture(scope="module")
def plotter():
    return runpy.run_path(str(ROOT / "docs/plot_activations.py"))


def test_the_lines_that_the_derivation_quotes_stand_in_the_source():
    files = [path for folder in TAUGHT for path in (ROOT / "src/ranvier" / folder).glob("*.py")]
    source = "".join(whole_lines(path.read_text("utf-8")) for path in files)
    assert QUOTATIONS
    assert [quoted for quoted in QUOTATIONS if whole_lines(quoted) not in source] == []


def test_the_table_of_activations_is_current(plotter):
    shown = plotter["TABLE"].search(plotter["PAGE"].read_text("utf-8")).group()
    assert shown == plotter["table"](), "run python docs/plot_activations.py"


def test_the_picture_shows_every_activation(plotter):
    words = re.findall(r">([a-z]\w*)</text>", plotter["PICTURE"].read_text("utf-8"))
    assert words == [*plotter["ACTIVATIONS"], "value", "slope"], "run docs/plot_activations.py"


def test_the_row_that_the_derivation_works_through_is_what_the_call_prints(capsys):
    page = (ROOT / "docs/backpropagation.md").read_text("utf-8")
    code, shown = re.search(r"```python\n(.*?)```\n\n```text\n(.*?)```", page, re.S).groups()
    exec(code, {})
    assert capsys.readouterr().out == shown
