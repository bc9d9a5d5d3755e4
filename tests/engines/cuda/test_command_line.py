"""`ranvier train --device`."""

import pytest

from ranvier import load
from tests.cli.conftest import in_a_folder_with_iris  # noqa: F401 (a fixture)
from tests.engines.cuda.test_estimators import run_without_a_gpu

TRAIN = "train iris.csv --target species --out m.ranvier"


def test_a_network_trains_on_the_gpu_and_predicts_without_it(gpu, run):
    results = [run(f"{TRAIN} --hidden 8 --epochs 3 --json --device {at}") for at in ("cpu", "cuda")]
    assert [result.exit_code for result in results] == [0, 0]
    assert load("m.ranvier").network.device == "cuda"
    elsewhere = run_without_a_gpu("-m", "ranvier", "predict", "m.ranvier", "iris.csv")
    assert elsewhere.stdout == run("predict m.ranvier iris.csv").stdout != ""


def test_an_ensemble_trains_on_the_gpu(real_gpu, run):
    assert run(f"{TRAIN} --effort fast --device cuda").exit_code == 0
    model = load("m.ranvier")
    assert model.device == "cuda" and model.held_out_.scores["accuracy"] > 0.88


@pytest.mark.parametrize(
    ("device", "message"),
    [("cuda", "error: no NVIDIA GPU with a working driver"), ("gpu", "error: --device must be")],
)
def test_a_missing_gpu_is_named_before_the_data_is_read(device, message):
    words = TRAIN.replace("iris", "absent").split()
    done = run_without_a_gpu("-m", "ranvier", *words, "--device", device)
    assert done.returncode == 1 and done.stderr.startswith(message)
    assert done.stderr.count("\n") == 1
