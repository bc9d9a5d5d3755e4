"""No command destroys a file that it did not mean to replace, or throws training away."""

import re
import shutil
from pathlib import Path

import pytest

import ranvier
from ranvier.cli import train as training
from tests.cli.conftest import write_iris

TRAIN = "train iris.csv --target species --hidden 4 --epochs 2"
WRITERS = {
    "model": f"{TRAIN} --out",
    "fit.checkpoint": f"{TRAIN} --out spare --checkpoint",
    "predictions.csv": "predict m iris.csv --keep a --out",
    "report.html": "evaluate m iris.csv --report",
    "model.onnx": "export m --out",
    "model.c": "export m --out",
}
USERS_FILES = {
    "table": b"id,label\n1,a\n",
    "labels": b"label\na\nb\n",
    "forecasts": b"id,prediction,outcome\n1,a,b\n",
    "dates": b"id,prediction_date\n1,2024-01-31\n",
    "page": b"<!DOCTYPE html>\n<html><title>Made with ranvier</title>",
    "source": b'#include "ranvier.h"\nint main(void) { return 0; }\n',
    "workbook": b"PK\x03\x04\x14\x00",
}


@pytest.fixture(scope="module")
def written(run, tmp_path_factory):
    """A folder with the model `m`, and with what each of the writers wrote."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("written"))
        write_iris()
        for words in (f"{TRAIN} --out m", *(f"{words} {name}" for name, words in WRITERS.items())):
            assert run(words).exit_code == 0
    return folder


@pytest.mark.parametrize("own", [*WRITERS, "train's report.html"])
def test_only_a_file_of_the_same_kind_is_replaced(run, written, own):
    words, own = WRITERS.get(own, f"{TRAIN} --out spare --report"), own.split()[-1]
    shutil.copy(written / "m", "m")
    others = {name: (written / name).read_bytes() for name in WRITERS if name != own}
    for content in (others | USERS_FILES).values():
        Path(own).write_bytes(content)
        result = run(f"{words} {own}")
        assert re.fullmatch("error: .*overwrit.*\n", result.stderr)
        assert (result.exit_code, Path(own).read_bytes()) == (1, content)
    shutil.copy(written / own, own)
    assert run(f"{words} {own}").exit_code == 0


@pytest.mark.parametrize(
    "words",
    [
        f"{TRAIN} --out test.csv",
        f"{TRAIN} --out m.onnx",
        f"{TRAIN} --out spare --report r.pdf",
        "predict m iris.csv --out other.ranvier",
        "predict m iris.csv --out p.parquet",
        "predict m iris.csv --out p.pq",
        "predict m iris.csv --out p.feather",
        "predict m iris.csv --out p.csv.gz",
        "export m --out m.txt",
    ],
)
def test_a_suffix_that_promises_another_format_is_refused(run, written, words):
    shutil.copy(written / "m", "m")
    result = run(words)
    assert result.exit_code == 1 and re.search(r"suffix|\.onnx", result.stderr)
    assert sorted(path.name for path in Path().iterdir()) == ["iris.csv", "m"]


@pytest.mark.parametrize("options", ["", "--only-prediction", "--explain 1 --keep a"])
def test_predictions_are_known_again_whatever_their_columns_are_called(run, options):
    rows = [f'{row % 7},{row % 2},"x, ""{row % 3 % 2}""\ny"' for row in range(40)]
    Path("odd.csv").write_text("\n".join(['a,"b,c",d', *rows, ""]))
    assert run("train odd.csv --target b,c --target d --epochs 1 --out m").exit_code == 0
    for _ in range(2):
        assert run(f"predict m odd.csv {options} --out p.csv").exit_code == 0


def meanwhile(monkeypatch, act):
    """`act` is called with each report of training's progress."""
    monkeypatch.setattr(training.ProgressDisplay, "__call__", lambda self, news: act(news))


@pytest.mark.parametrize("recipe", ["--epochs 100000 --patience 100000", "--effort best"])
def test_ctrl_c_keeps_the_finished_model_and_the_unfinished_ones(run, written, monkeypatch, recipe):
    def interrupt(news):
        if news.fraction:
            raise KeyboardInterrupt

    shutil.copy(written / "m", "m.ranvier")
    meanwhile(monkeypatch, interrupt)
    for name in ("m.unfinished.ranvier", "m.unfinished-2.ranvier"):
        result = run(f"train iris.csv --target species {recipe} --out m.ranvier")
        assert (result.exit_code, result.stdout.splitlines()[0]) == (130, f"Saved {name}")
        assert len(ranvier.load(name).predict("iris.csv")) == 150
    assert Path("m.ranvier").read_bytes() == (written / "m").read_bytes()


def test_a_file_that_appears_during_training_is_kept_too(run, monkeypatch):
    meanwhile(monkeypatch, lambda news: Path("m").write_text("notes"))
    assert "Saved m.new" in run(f"{TRAIN} --out m").stdout
    assert (Path("m").read_text(), ranvier.load("m.new").n_features_in_) == ("notes", 4)


def test_the_model_outlives_the_folder_that_was_meant_for_it(run, monkeypatch, tmp_path):
    Path("gone").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    meanwhile(monkeypatch, lambda news: shutil.rmtree("gone", ignore_errors=True))
    result = run(f"{TRAIN} --out gone/m")
    spare = re.search("error: the model is saved as (.*) instead: gone.m: ", result.stderr)[1]
    assert (result.exit_code, ranvier.load(spare).n_features_in_) == (1, 4)
