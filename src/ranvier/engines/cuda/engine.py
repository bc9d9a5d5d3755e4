"""`CudaEngine`, which makes trainers and predictors for one partition of a GPU."""

from __future__ import annotations

from dataclasses import dataclass

from ranvier.engines.cuda import driver
from ranvier.engines.cuda.launching import Partition
from ranvier.engines.cuda.predictor import CudaPredictor
from ranvier.engines.cuda.trainer import CudaTrainer
from ranvier.engines.interface import (
    Array,
    Rows,
    State,
    StepConfig,
    one_by_one,
    warn_of_no_bfloat16,
)
from ranvier.formulas.outputs import Output
from ranvier.network import Parameters


@dataclass(frozen=True)
class CudaEngine:
    partition: Partition

    ensemble_predictor = one_by_one

    @property
    def work_in_a_moment(self) -> int:
        return 5 * 10**8 * self.partition.blocks

    @classmethod
    def on(cls, device: str, ways: int = 1, threads: int = 1) -> CudaEngine:
        """For one of `ways` networks on "cuda" or "cuda:N". Raises `DeviceError`."""
        return cls(Partition(driver.open_gpu(int(device.partition(":")[2] or 0)), ways, threads))

    def trainer(self, state: State, config: StepConfig) -> CudaTrainer:
        if config.bfloat16:
            warn_of_no_bfloat16("the GPU engine has no kernels for it")
        return CudaTrainer(self.partition, state, config)

    def predictor(
        self, parameters: Parameters, output: Output, depth: int | None = None
    ) -> CudaPredictor:
        return CudaPredictor(self.partition, parameters, output.value, depth)

    def input_gradient(
        self, parameters: Parameters, output: Output, X: Rows, upstream: Array
    ) -> Array:
        return CudaPredictor(self.partition, parameters, output.backward)(X, upstream)
