"""Predictions and input gradients, for a block of the caller's rows at a time."""

from __future__ import annotations

from threading import Lock

import numpy as np

from ranvier.engines.checks import check_rows
from ranvier.engines.cuda.launching import Launcher, Partition
from ranvier.engines.cuda.parameters import DeviceParameters
from ranvier.engines.cuda.passes import InputFormat
from ranvier.engines.cuda.programs import Predicting, without_rates
from ranvier.engines.cuda.uploading import upload_rows
from ranvier.engines.interface import Array, Rows
from ranvier.formulas.expression import Expression
from ranvier.network import Parameters

NUMBERS_AT_ONCE = 1 << 25
"""Of inputs and predictions. So the GPU need not hold all the rows."""


class CudaPredictor:
    def __init__(
        self,
        partition: Partition,
        parameters: Parameters,
        output: Expression,
        depth: int | None = None,
    ) -> None:
        self.partition, self.parameters, self.output, self.depth = (
            partition,
            parameters,
            output,
            depth,
        )
        self._launchers: dict[InputFormat, Launcher] = {}
        self._lock = Lock()
        with partition.gpu.active():
            self._queue = partition.queue()
            self._parameters = DeviceParameters(partition, self._queue, parameters, 1)

    def __call__(self, X: Rows, upstream: Array | None = None) -> Array:
        """With `upstream`, `output` is a backward rule and the result is the input gradient."""
        network, dtype, queue = self.parameters.network, self.parameters.dtype, self._queue
        check_rows(X, network)
        backward, rows = upstream is not None, X.shape[0]
        width = network.inputs if backward else network.layers[: self.depth][-1].outputs
        predictions = np.empty((rows, width), dtype)
        at_once = NUMBERS_AT_ONCE // (network.inputs + width) + 1
        with self._lock, self.partition.gpu.active():
            self._parameters.load([self.parameters])
            room = queue.allocate(predictions[:at_once].nbytes, "the predictions")
            for start in range(0, rows, at_once):
                part = slice(start, start + at_once)
                some, seeds = (
                    X[part] if rows > at_once else X,
                    None if upstream is None else upstream[part],
                )
                uploaded = upload_rows(self.partition, queue, some, network, dtype, seeds)
                launcher = self._launcher(uploaded.form, backward)
                launcher.launch(rows=some.shape[0], predictions=room.address, **uploaded.addresses)
                launcher.tallies()
                queue.download(predictions[part], room.address)
        return predictions

    def _launcher(self, form: InputFormat, backward: bool) -> Launcher:
        if form not in self._launchers:
            network = without_rates(self.parameters.network, drops=False)
            wanted = Predicting(network, form, self.output, self.depth, backward)
            self._launchers[form] = Launcher(
                self.partition, self._queue, wanted, self.parameters.dtype
            )
            self._launchers[form].set(self._parameters.addresses)
        return self._launchers[form]
