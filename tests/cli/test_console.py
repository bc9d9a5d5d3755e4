"""Signals, and readers that leave, in real processes."""

import errno
import io
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

import ranvier
from ranvier.cli.commands import app

COMMAND = [sys.executable, "-m", "ranvier"]
TRAIN = "train iris.csv --target species --out m.ranvier"
ENDLESS = "--epochs 100000000 --patience 100000000"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@contextmanager
def started(words, command=COMMAND, **options):
    def reset_signals():  # A background job ignores SIGINT, and one under nohup SIGHUP.
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen(
        [*command, *words.split()], preexec_fn=reset_signals, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def accuracy():
    frame = pd.read_csv("iris.csv")
    return ranvier.load("m.ranvier").score(frame, frame.species)


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_on_a_terminal_keeps_the_model_so_far(name):
    number, (ours, theirs) = getattr(signal, name), os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with started(f"{TRAIN} {ENDLESS}", stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        while not re.search(rb"epoch \d\d+ .*validation", shown):
            shown += os.read(ours, 4096)
        if name == "SIGHUP":  # The terminal has gone, and both the kernel and the shell say so.
            os.close(ours)
            process.send_signal(number)
        process.send_signal(number)
        if name != "SIGHUP":
            while b"Saved m.ranvier" not in shown:
                shown += os.read(ours, 4096)
        assert process.wait(60) == 128 + number
    if name != "SIGHUP":
        os.close(ours)
    assert accuracy() > 0.8


@posix_only
def test_training_goes_on_when_the_reader_has_left():
    words = f"{TRAIN} --epochs 30 --report r.html"
    with started(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
        assert process.wait(60) == 141
    assert accuracy() > 0.8 and Path("r.html").stat().st_size
    assert ranvier.load("m.ranvier").network.n_iter_ == 30


@posix_only
def test_sigterm_in_predict_leaves_no_file_behind(run):
    run(f"{TRAIN} --epochs 1")
    Path("temporary").mkdir()
    environment = os.environ | {"TMPDIR": os.path.abspath("temporary")}
    before = set(Path().rglob("*"))
    with started(
        "predict m.ranvier --out p.csv", stdin=subprocess.PIPE, env=environment
    ) as process:
        process.stdin.write(b"a,b,c,d\n")
        while not any(draft.stat().st_size for draft in Path().glob(".ranvier-*")):
            process.stdin.write(b"1,2,3,4\n" * 10_000)
        process.stdin.flush()
        process.terminate()
        assert process.wait(60) == 143
    assert set(Path().rglob("*")) == before


@posix_only
@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_ctrl_c_while_the_command_starts(module):
    script = (
        "import os, signal, sys\n"
        "from ranvier.cli import main\n"
        "def hook(event, given):\n"
        f"    if event == 'import' and given[0] == {module!r}:\n"
        "        os.kill(os.getpid(), signal.SIGINT)\n"
        "sys.addaudithook(hook)\n"
        "main()"
    )
    with started(TRAIN, [sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        assert (process.stderr.read(), process.wait(60)) == (b"", 130)


@pytest.mark.parametrize("words", ["predict m.ranvier iris.csv", "inspect m.ranvier"])
@pytest.mark.parametrize(("number", "status"), [(errno.EINVAL, 141), (errno.ENOSPC, 1)])
def test_a_closed_pipe_on_windows_is_told_from_a_full_disk(run, capsys, words, number, status):
    class Failing(io.BytesIO):
        def write(self, content):
            raise OSError(number, os.strerror(number))

    run(f"{TRAIN} --epochs 1")
    with redirect_stdout(io.TextIOWrapper(Failing())):
        assert app(words.split(), standalone_mode=False) == status
    assert bool(capsys.readouterr().err) == (status == 1)
