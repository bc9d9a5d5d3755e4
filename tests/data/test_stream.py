"""The blocks of an epoch, and the sample of a table."""

import errno
import os
import tempfile
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ranvier.data.scan import sample
from ranvier.data.stream import DiskCache, Stream
from ranvier.engines.interface import Examples
from ranvier.features import Table
from ranvier.resources import bytes_in


@contextmanager
def numbered(rows, block_rows, shuffles=True, **fields):
    """A stream in which each row holds its own number."""
    with DiskCache(8 * block_rows, shuffles) as cache:
        parts = filter(len, np.array_split(np.arange(rows, dtype=np.int32), 7))
        cache.fill(Examples(part[:, None], -part) for part in parts)
        yield Stream(cache, **fields)


def epoch(stream, seed, batch_size, done=0):
    blocks = stream.blocks(np.random.default_rng(seed).permutation(20), batch_size, done)
    return [(block.X[order, 0], block.targets[order]) for block, order in blocks]


@settings(max_examples=40)
@given(st.integers(2, 3000), st.integers(50, 900), st.integers(1, 99), st.booleans(), st.data())
def test_an_epoch_has_each_row_once_in_whole_batches(rows, block_rows, batch, shuffles, data):
    n_validation = data.draw(st.integers(0, rows - 1))
    with numbered(rows, block_rows, shuffles, n_validation=n_validation) as stream:
        blocks, held = epoch(stream, 0, batch), stream.validation_rows().X[:, 0]
        seen = np.concatenate([X for X, _ in blocks])
        assert len(held) == n_validation
        assert_array_equal(np.sort(np.r_[seen, held]), np.arange(rows))
        assert_array_equal(np.concatenate([targets for _, targets in blocks]), -seen)
        assert all(len(X) % batch == 0 for X, _ in blocks[:-1])
        assert shuffles or np.all(np.diff(seen) > 0)
        done = data.draw(st.integers(0, len(seen) - 1))
        assert_array_equal(
            np.concatenate([X for X, _ in epoch(stream, 0, batch, done)]), seen[done:]
        )


def test_every_block_is_a_fair_sample_and_a_new_one_each_epoch():
    with numbered(200_000, 5_000, n_validation=5_000) as stream:
        first, second = ([X for X, _ in epoch(stream, seed, 100)] for seed in (0, 1))
        for X in [*first, stream.validation_rows().X[:, 0]]:
            assert np.bincount(X // 20_000) == pytest.approx([500] * 10, rel=0.1)
        # 200 neighbours are a rare class in a sorted file. Shuffled, 99% of blocks would have one.
        assert np.mean([np.any((X >= 70_000) & (X < 70_200)) for X in first]) > 0.9
        assert max(len(np.intersect1d(first[0], X)) for X in second) < 500


def test_the_copy_has_no_name_and_an_abandoned_epoch_leaves_no_thread(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with numbered(1000, 100) as stream:
        blocks = stream.blocks(np.arange(20), 10)
        next(blocks)
        blocks.close()
        assert os.listdir(tmp_path) == [] or os.name == "nt"
    assert not [each for each in threading.enumerate() if "ranvier-reader" in each.name]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a full device")
def test_a_full_disk_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b", 0))  # noqa: SIM115
    with pytest.raises(OSError, match=r"8 bytes a row.*TMPDIR") as caught, numbered(1000, 100):
        pass
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, tempfile.gettempdir())


def test_a_sample_is_even_has_every_class_and_ignores_the_blocks():
    labels = np.zeros(100_000, int)
    labels[[5, 60_000, 60_001]] = 1, 2, 2
    table = Table({"y": labels}, np.arange(1, 100_001))

    def drawn(size):
        blocks = (table.take(slice(at, at + size)) for at in range(0, len(table), size))
        return sample(blocks, 2_000, lambda block: block)

    found = drawn(999)
    numbers = found.table.row_numbers
    assert (found.rows, numbers[found.added].tolist()) == (100_000, [6, 60_001, 100_000])
    assert 1_000 < len(numbers) <= 2_003
    assert np.bincount((numbers - 1) // 25_000) == pytest.approx([len(numbers) / 4] * 4, rel=0.15)
    assert_array_equal(found.table.columns["y"], labels[numbers - 1])
    assert_array_equal(drawn(70_000).table.row_numbers, numbers)


def test_sizes_in_words():
    sizes = [12, 2e9, "500MB", "1.5 GiB", "64k", "-1GB", "lots", float("nan")]
    assert list(map(bytes_in, sizes)) == [12, 2 * 10**9, 5 * 10**8, 3 << 29, 64_000, *[None] * 3]
