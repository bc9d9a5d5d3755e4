"""What is particular to the C export: names, the header, and the files that it writes."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from ranvier import AutoClassifier, MLPRegressor
from ranvier.export import export

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::ranvier.DriftWarning"
)

AWKWARD = ["*/ #error /*", '"; abort(); "', "back\\", "??/", "%s%n", "größe", "東京", "a\u202eb"]


@pytest.fixture(scope="module")
def network():
    return MLPRegressor(max_iter=2, engine="reference").fit(np.eye(3), [1, 2, 3])


def test_names_labels_and_categories_stay_text(to_c):
    names = [*AWKWARD, "two\nlines", "int", "NULL", "a b", "a_b", "a-b", "a_b_14", "1st", "大阪"]
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(160, len(names))), columns=names)
    frame[AWKWARD[0]] = AWKWARD * 20
    model = AutoClassifier(effort="fast", random_state=0).fit(frame, AWKWARD[::-1] * 20)
    exported = to_c(model, name='3 "odd" name')
    assert "void model_3_odd_name_predict(" in exported.header
    assert 'double x_gro_e; /* "größe"' in exported.header
    exported.assert_agrees(frame)
    exported.assert_agrees(
        frame.head(2).assign(**{AWKWARD[0]: ["back\\" + "x" * 999, "\xa0" * 99]})
    )


def test_it_needs_only_maths_and_strings_and_has_no_mutable_state(to_c):
    frame = pd.DataFrame({"x": np.arange(60.0) % 7.5, "town": ["a", "b", "c"] * 20})
    folder = to_c(AutoClassifier(effort="fast").fit(frame, frame.x > 3)).program.parent
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-fno-pic", "-fno-stack-protector"]
    subprocess.run(["cc", *flags, "-c", "model.c"], cwd=folder, check=True)
    listed = subprocess.run(["nm", "model.o"], cwd=folder, check=True, text=True, stdout=-1).stdout
    symbols = [line.split()[-2:] for line in listed.splitlines()]
    assert {kind for kind, _ in symbols} <= set("UtTrRsS")
    needed = [name.lstrip("_") for kind, name in symbols if kind == "U"]
    assert [
        n for n in needed if not re.fullmatch(r"(exp|expm1|sqrt|floor)f?|strcmp|mem\w+", n)
    ] == []


def test_a_header_that_is_not_ours_is_kept(network, tmp_path):
    (tmp_path / "main.h").write_text("int mine;")
    with pytest.raises(ValueError, match=r"main\.h was not written by ranvier"):
        network.to_c(tmp_path / "main.c")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["int mine;"]
    for _ in range(2):
        network.to_c(tmp_path / "model.c")
    with pytest.raises(ValueError, match="its own header"):
        network.to_c(tmp_path / "model.h")


def test_the_suffix_chooses_the_format(network, tmp_path):
    export(network.model_, tmp_path / "model.c")
    with pytest.raises(ValueError, match=r"must end in \.onnx or \.c"):
        export(network.model_, tmp_path / "model.txt")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.c", "model.h"]


def test_a_coverage_needs_intervals(network, tmp_path):
    with pytest.raises(ValueError, match="coverage is for a model that gives intervals"):
        network.to_c(tmp_path / "model.c", coverage=0.5)
