"""A table several times a memory cap, streamed from Parquet, beside the same rows in memory."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import datasets
from benchmarks.duels import beside, tabulate
from benchmarks.options import Options
from benchmarks.tables import Bytes, Row, Seconds, Share, Times, at_least, at_most
from benchmarks.timing import timed
from ranvier import AutoClassifier, MLPClassifier, load

CAP, ROWS, TEST_ROWS, COLUMNS = 600_000_000, 6_100_000, 200_000, 100
LEAST_SPEED, ACCURACY_GAP = 0.7, 0.003
NAMES = [f"x{place}" for place in range(COLUMNS)]

CAPPED_FIT = """
import json, os, re, sys, threading, time, warnings
from contextlib import suppress
from pathlib import Path
import ranvier

def forget_files():
    '''Under a real cap, the system's cache could hold neither the table nor its copy.'''
    while not time.sleep(0.25):
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                os.posix_fadvise(int(name), 0, 0, os.POSIX_FADV_DONTNEED)

warnings.simplefilter("ignore")
threading.Thread(target=forget_files, daemon=True).start()
kind, arguments, table, out = json.loads(sys.argv[1])
model = getattr(ranvier, kind)(**arguments)
started = time.perf_counter()
model.fit(table, "label")
seconds = time.perf_counter() - started
model.save(out)
print(seconds, 1024 * int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]))
"""


def _sorted_by_label(rows: int) -> tuple[datasets.Data, datasets.Data]:
    X, y = datasets.synthetic(rows + TEST_ROWS, COLUMNS, 10)
    order = np.argsort(y[:rows], kind="stable")
    return (X[order], y[order]), (X[rows:].copy(), y[rows:])


def _frame(X: np.ndarray) -> pa.Table:
    return pa.table(list(X.T), NAMES)


def _streamed(model, X: np.ndarray, y: np.ndarray) -> tuple[object, float, Bytes, Bytes]:
    """Fits a copy in a fresh process. Gives it, its seconds and peak memory, and the file size."""
    with tempfile.TemporaryDirectory() as folder:
        table, out = Path(folder, "table.parquet"), Path(folder, "model.ranvier")
        # With pyarrow's usual row groups, of a million rows.
        pq.write_table(_frame(X).append_column("label", [y]), table)
        # This is what the default comes to in a container with that cap.
        arguments = model.get_params() | {"max_memory": CAP // 2}
        words = json.dumps([type(model).__name__, arguments, str(table), str(out)])
        done = subprocess.run(
            [sys.executable, "-c", CAPPED_FIT, words], stdout=subprocess.PIPE, check=True
        )
        seconds, peak = map(float, done.stdout.split())
        return load(out), seconds, Bytes(peak), Bytes(table.stat().st_size)


def _compare(model, rows: int, has_targets: bool) -> Iterator[Row]:
    def judged(target: float, measured: float) -> Row:
        return at_least(target, measured) if has_targets else {"measured": measured}

    (X, y), (X_test, y_test) = _sorted_by_label(rows)
    streamed, seconds, peak, size = _streamed(model, X, y)
    what = f"{len(X):,} rows sorted by label, {size} of Parquet: their float32 over the cap"
    yield {"what": what, **judged(4, Times(X.nbytes / CAP))}
    yield {"what": "the process's peak resident memory", **at_most(CAP, peak)}
    in_memory = timed(partial(model.fit, X, y)).seconds
    row = beside("the whole fit", Seconds(seconds), "an array in memory", Seconds(in_memory))
    yield row | judged(LEAST_SPEED, Share(in_memory / seconds))
    ours, theirs = Share(streamed.score(_frame(X_test), y_test)), Share(model.score(X_test, y_test))
    row = beside("test accuracy", ours, "an array in memory", theirs)
    yield row | at_least(theirs - ACCURACY_GAP, ours)


def network(options: Options) -> Iterator[Row]:
    epochs = options.epochs(2)
    model = MLPClassifier((256,) * 3, max_iter=epochs, learning_rate="cosine", random_state=0)
    yield from _compare(model, options.rows(ROWS), has_targets=True)


def ensemble(options: Options) -> Iterator[Row]:
    model = AutoClassifier(effort="fast", random_state=0)
    yield from _compare(model, options.rows(ROWS // 4), has_targets=False)


CASES = {"streamed_network": network, "streamed_ensemble": ensemble}
run = partial(tabulate, "Data larger than memory", CASES)
