"""What tests in several folders share."""

import gc
import gzip
import io
import os
import shlex
import signal
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Full collections would otherwise walk every imported library, again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


# A shell starts a background job with SIGINT ignored, so the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def real_data():
    """The folder with mnist/ and tabular/, which is not part of the repository."""
    folder = Path(os.environ.get("RANVIER_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("no real data sets: name their folder in RANVIER_DATA")
    return folder


@pytest.fixture(scope="session")
def write_idx():
    codes = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}

    def write(path, array):
        header = struct.pack(
            f">HBB{array.ndim}I", 0, codes[array.dtype.name], array.ndim, *array.shape
        )
        content = header + array.astype(array.dtype.newbyteorder(">")).tobytes()
        path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
        return path

    return write


@pytest.fixture(scope="session")
def digit_pictures():
    """scikit-learn's 8 x 8 digits, as bytes from 0 to 240."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return (digits.images * 15).astype(np.uint8), digits.target.astype(np.uint8)


@pytest.fixture
def idx_folder(tmp_path, write_idx, digit_pictures):
    """Laid out as MNIST is, with the first 1,500 digits to train on and the other 297 to test."""
    (folder := tmp_path / "digits").mkdir()
    images, labels = digit_pictures
    write_idx(folder / "train-images-idx3-ubyte.gz", images[:1500])
    write_idx(folder / "train-labels-idx1-ubyte", labels[:1500])
    write_idx(folder / "t10k-images-idx3-ubyte", images[1500:])
    write_idx(folder / "t10k-labels-idx1-ubyte.gz", labels[1500:])
    return folder


@pytest.fixture(scope="session")
def run():
    """Runs a command line in this process."""
    import pandas as pd
    from typer.testing import CliRunner

    from ranvier.cli.commands import app

    def run(words, text=None):
        result = CliRunner().invoke(app, shlex.split(words), text, catch_exceptions=False)
        result.frame = lambda **options: pd.read_csv(io.StringIO(result.stdout), **options)
        return result

    return run
