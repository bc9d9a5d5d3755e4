"""Small data, on which epochs have several pauses, and a way to crash after a save."""

import numpy as np
import pytest
from sklearn.base import clone

from ranvier.data import stream
from ranvier.engines.cpu import CpuEngine
from ranvier.training import loop
from ranvier.training.checkpoint import CheckpointFile


@pytest.fixture(autouse=True)
def frequent_pauses(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loop, "WORK_BETWEEN_PAUSES", 0)
    monkeypatch.setattr(CpuEngine, "work_in_a_moment", 0)
    monkeypatch.setattr(stream, "FEWEST_STRIPES", 8)  # The blocks are tiny.


@pytest.fixture(scope="session")
def data():
    X = np.random.default_rng(0).normal(size=(603, 5)).astype(np.float32)
    return X, (X[:, 0] > 0) + (X[:, 1] * X[:, 2] > 0).astype(int)


class Crash(BaseException):
    pass


@pytest.fixture
def crashing(monkeypatch):
    def fit(model, *given, every=1, attempts=10_000, **options):
        """Each attempt ends after `every` saves. Gives the model, and how many attempts ended."""
        write, saves = CheckpointFile.write, []

        def write_and_crash(file, snapshots):
            write(file, snapshots)
            saves.append(None)
            if not len(saves) % every:
                raise Crash

        with monkeypatch.context() as patch:
            patch.setattr(CheckpointFile, "write", write_and_crash)
            for crashes in range(attempts):
                try:
                    return clone(model).fit(*given, **options), crashes
                except Crash:
                    continue
        return None, attempts

    return fit
