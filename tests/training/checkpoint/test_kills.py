"""Real processes are killed, once in the middle of a save, and the same command is run again."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

from ranvier import load
from ranvier.cli.commands import app

RECIPES = {
    "a streamed network": "--hidden 16 --epochs 12 --batch-size 16 --max-memory 200kB",
    "an ensemble": "--effort fast",
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_same_command_ends_with_the_same_bits(data, recipe):
    frame = pd.DataFrame(np.tile(data[0], (3, 1)), columns=list("abcde"))
    frame.assign(kind=np.tile(data[1], 3)).sort_values("kind").to_parquet("t.parquet")
    words = f"train t.parquet --target kind {RECIPES[recipe]} --out".split()
    saving = ["killed.ranvier", "--checkpoint", "fit.checkpoint", "--checkpoint-interval", "0"]
    script = Path(__file__).with_name("killed_runs.py")
    done = subprocess.run(
        [sys.executable, script, *words, *saving], capture_output=True, text=True, timeout=120
    )
    statuses, has_draft = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert statuses == ("-9", "-9", "143", "-9", "0"), done.stderr
    assert (has_draft[1], has_draft[4]) == ("True", "False")
    assert done.stderr.count("note: resuming from fit.checkpoint") >= 3
    assert "note: terminated" in done.stderr

    assert CliRunner().invoke(app, [*words, "whole.ranvier"]).exit_code == 0
    killed, whole = load("killed.ranvier"), load("whole.ranvier")
    assert_array_equal(_weights(killed), _weights(whole))
    assert_array_equal(killed.predict_proba(frame), whole.predict_proba(frame))

    refused = CliRunner().invoke(app, [*words, *saving, "--seed", "1"])
    assert refused.exit_code == 1
    assert "--seed was 0 and is now 1" in refused.stderr


def _weights(model):
    if hasattr(model, "network"):
        return np.concatenate(model.network.coefs_ + model.network.intercepts_, axis=None)
    return np.concatenate([member.flat for member in model.model_.ensemble.members])
