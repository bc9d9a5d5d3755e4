"""Runs `ranvier train` with the arguments given, in processes that die at seeded moments.

It prints each attempt's exit status, and whether that left a half-written file. Each attempt is a
fork, so that Python starts only once.
"""

import contextlib
import glob
import itertools
import os
import random
import signal
import sys

import ranvier.cli.train  # noqa: F401
from ranvier.auto import executor
from ranvier.cli import main
from ranvier.data import stream
from ranvier.engines.cpu import CpuEngine
from ranvier.engines.cpu.trainer import CpuTrainer
from ranvier.training import loop

loop.WORK_BETWEEN_PAUSES = CpuEngine.work_in_a_moment = 0
executor.REPORT_INTERVAL, stream.FEWEST_STRIPES = 0.002, 8


def at_call(owner, name, count, act):
    real, calls = getattr(owner, name), itertools.count(1)

    def counted(*given):
        if next(calls) == count:
            act(*given)
        return real(*given)

    setattr(owner, name, counted)


def die_halfway_through_the_file(descriptor):
    os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
    os.kill(os.getpid(), signal.SIGKILL)


def attempt(way, moment):
    if way == "saving":
        at_call(os, "fsync", 2, die_halfway_through_the_file)
    elif way:
        at_call(CpuTrainer, "train", moment, lambda *_: os.kill(os.getpid(), way))
    with contextlib.redirect_stdout(sys.stderr):
        main()


chance = random.Random(0)
for way in (signal.SIGKILL, "saving", signal.SIGTERM, signal.SIGKILL, None):
    moment = chance.randrange(20, 50)
    if not (child := os.fork()):
        attempt(way, moment)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(status, bool(glob.glob(".ranvier-*")), flush=True)
