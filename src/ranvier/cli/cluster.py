"""`--scheduler`: the same training, on a Dask cluster's workers."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib import import_module

from ranvier.cli.console import say
from ranvier.estimators.base import Estimator
from ranvier.messages import counted

CONNECTING_SECONDS = 10


def estimator_class(name: str, scheduler: str | None) -> type[Estimator]:
    """The estimator, or its twin that trains on the cluster to which `connected` leads."""
    module, prefix = ("ranvier", "") if scheduler is None else ("ranvier.dask", "Dask")
    kind: type[Estimator] = getattr(import_module(module), prefix + name)
    return kind


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    import_module("ranvier.dask")  # It names the extra to install.
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError
    from distributed.utils import silence_logging_cmgr

    try:
        client = Client(scheduler, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler answers at {scheduler!r}: {error}") from None
    # Dask would log a traceback beside the one line that a failure gets here.
    with silence_logging_cmgr(logging.CRITICAL), client, client.as_current():
        say(f"Connected to {scheduler}, with {counted(len(client.nthreads()), 'worker')}")
        try:
            yield
        except KilledWorker:
            raise ConnectionError(
                "workers died again and again at one task: they may lack memory, or ranvier"
            ) from None
        except (CancelledError, ClosedClientError, RuntimeError) as error:
            cause = " ".join(str(error).split())
            raise ConnectionError(f"the cluster at {scheduler} failed: {cause}") from None
