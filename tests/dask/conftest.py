"""Clusters on loopback. The tests share them, since a worker takes seconds to start."""

import logging
import os
import signal
import socket
import socketserver
import time
from contextlib import suppress
from threading import Thread
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.comm import get_address_host_port
from sklearn.datasets import load_digits

LOOPBACK = {
    "host": "127.0.0.1",
    "threads_per_worker": 1,
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


def pytest_collection_modifyitems(items):
    ignore = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
    for item in items:
        if item.path.parent.name == "dask":
            item.add_marker(ignore, append=False)


@pytest.fixture(scope="module")
def processes():
    with (
        patch.dict(os.environ),  # Dask limits its workers' threads through this process's own.
        # Or 15 s after one kill, a worker that is down from the next would be given up for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, **LOOPBACK) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(processes):
    """Of two worker processes. It is the current client."""
    with Client(processes) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture(scope="session")
def in_threads():
    """Makes a client of any number of workers, all within this process."""
    return lambda workers: Client(
        n_workers=workers, processes=False, set_as_default=False, protocol="tcp", **LOOPBACK
    )


@pytest.fixture
def kill_a_worker(client):
    """Its nanny starts another, in a second or two."""
    process = max(client.run(os.getpid).values())
    yield lambda: os.kill(process, signal.SIGKILL)
    client.wait_for_workers(2)
    assert process not in client.run(os.getpid).values()


@pytest.fixture(scope="session")
def digits():
    """1,400 rows sorted by their label, and 397 others."""
    X, y = load_digits(return_X_y=True)
    X, order = (X / 16).astype(np.float32), np.random.default_rng(0).permutation(len(y))
    known, new = order[:1400], order[1400:]
    known = known[np.argsort(y[known], kind="stable")]
    return X[known], y[known], X[new], y[new]


@pytest.fixture(scope="session")
def chunked():
    """Arrays as Dask's, in chunks of so many rows."""

    def chunked(*arrays, rows=350):
        return [da.from_array(each, (rows, *each.shape[1:]), asarray=False) for each in arrays]

    return chunked


@pytest.fixture
def distant_client(processes):
    """It reaches the scheduler through a proxy, which passes 200 kB a second on each connection."""
    scheduler = get_address_host_port(processes.scheduler_address)

    def forward(source, sink, seconds_per_byte):
        with suppress(OSError):
            while chunk := source.recv(4096):
                time.sleep(len(chunk) * seconds_per_byte)
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(scheduler) as far:
                Thread(target=forward, args=(self.request, far, 0), daemon=True).start()
                forward(far, self.request, 1 / 200_000)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.daemon_threads = True
        Thread(target=proxy.serve_forever, daemon=True).start()
        with Client(f"tcp://127.0.0.1:{proxy.server_address[1]}", set_as_default=False) as client:
            yield client
        proxy.shutdown()
