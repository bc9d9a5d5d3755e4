"""`CpuEngine`, which makes trainers and predictors for one processor and thread count."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.codegen.target import Target, host_target
from ranvier.engines.cpu import predictor
from ranvier.engines.cpu.runtime import jit
from ranvier.engines.cpu.trainer import CpuTrainer
from ranvier.engines.interface import Array, Predictor, Rows, State, StepConfig, one_by_one
from ranvier.formulas.outputs import Output
from ranvier.network import Parameters


@dataclass(frozen=True)
class CpuEngine:
    """Raises OSError where it cannot run."""

    threads: int = 1
    """The most to use. Small jobs take fewer."""
    target: Target = field(default_factory=host_target)

    work_in_a_moment = 10**8

    def __post_init__(self) -> None:
        jit.check_allowed()

    def _vectors(self, parameters: Parameters) -> Vectors:
        return Vectors(self.target, parameters.dtype.itemsize)

    def trainer(self, state: State, config: StepConfig) -> CpuTrainer:
        return CpuTrainer(self._vectors(state.parameters), self.threads, state, config)

    def predictor(
        self, parameters: Parameters, output: Output, depth: int | None = None
    ) -> predictor.CpuPredictor:
        return predictor.CpuPredictor(
            self._vectors(parameters), self.threads, parameters, output, depth
        )

    def ensemble_predictor(self, members: Sequence[Parameters]) -> Predictor:
        return predictor.EnsemblePredictor(
            self._vectors(members[0]), members, one_by_one(self, members)
        )

    def input_gradient(
        self, parameters: Parameters, output: Output, X: Rows, upstream: Array
    ) -> Array:
        v = self._vectors(parameters)
        return predictor.input_gradient(v, self.threads, parameters, output, X, upstream)
