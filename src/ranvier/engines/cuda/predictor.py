"""Predictions and input gradients, for a stretch of the caller's rows at a time."""

from __future__ import annotations

from threading import Lock

import numpy as np

from ranvier.engines.checks import check_rows
from ranvier.engines.cuda.launching import Launcher, Share
from ranvier.engines.cuda.passes import Form
from ranvier.engines.cuda.planes import Planes
from ranvier.engines.cuda.programs import Predicting, without_rates
from ranvier.engines.cuda.sources import upload_rows
from ranvier.engines.interface import Array, Rows
from ranvier.formulas.expression import Expression
from ranvier.network import Parameters

NUMBERS_IN_A_STRETCH = 1 << 25
"""Of inputs and answers. So the GPU need not hold all the rows."""


class CudaPredictor:
    def __init__(
        self, share: Share, parameters: Parameters, output: Expression, depth: int | None = None
    ) -> None:
        self.share, self.parameters, self.output, self.depth = share, parameters, output, depth
        self._launchers: dict[Form, Launcher] = {}
        self._lock = Lock()
        with share.gpu.active():
            self._queue = share.queue()
            self._planes = Planes(share, self._queue, parameters, 1)

    def __call__(self, X: Rows, upstream: Array | None = None) -> Array:
        """With `upstream`, `output` is a backward rule and the answer is the input gradient."""
        network, dtype, queue = self.parameters.network, self.parameters.dtype, self._queue
        check_rows(X, network)
        backward, rows = upstream is not None, X.shape[0]
        width = network.inputs if backward else network.layers[: self.depth][-1].outputs
        answers = np.empty((rows, width), dtype)
        stretch = NUMBERS_IN_A_STRETCH // (network.inputs + width) + 1
        with self._lock, self.share.gpu.active():
            self._planes.load([self.parameters])
            room = queue.allocate(answers[:stretch].nbytes, "the predictions")
            for start in range(0, rows, stretch):
                part = slice(start, start + stretch)
                some, seeds = (
                    X[part] if rows > stretch else X,
                    None if upstream is None else upstream[part],
                )
                uploaded = upload_rows(self.share, queue, some, network, dtype, seeds)
                launcher = self._launcher(uploaded.form, backward)
                launcher.launch(rows=some.shape[0], answers=room.address, **uploaded.addresses)
                launcher.tallies()
                queue.download(answers[part], room.address)
        return answers

    def _launcher(self, form: Form, backward: bool) -> Launcher:
        if form not in self._launchers:
            network = without_rates(self.parameters.network, drops=False)
            wanted = Predicting(network, form, self.output, self.depth, backward)
            self._launchers[form] = Launcher(self.share, self._queue, wanted, self.parameters.dtype)
            self._launchers[form].set(self._planes.addresses)
        return self._launchers[form]
