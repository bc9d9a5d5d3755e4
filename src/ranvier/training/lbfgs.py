"""SciPy's L-BFGS, over an engine's gradient."""

from __future__ import annotations

import math
from time import perf_counter

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from ranvier.engines.interface import Array, Examples, Order
from ranvier.network import Parameters
from ranvier.resources import serial_blas
from ranvier.training.plan import StopReason
from ranvier.training.referee import Referee


def lbfgs(referee: Referee, examples: Examples, order: Order, max_evaluations: int) -> StopReason:
    """Minimise the loss on all of `order` at once. Each iteration counts as an epoch."""
    run, plan, trainer = referee.run, referee.plan, referee.trainer
    parameters = run.state.parameters
    gradient = Parameters(parameters.network, parameters.dtype)
    accepted = parameters.flat.astype(np.float64)
    latest_loss, started = math.nan, perf_counter()
    outcome: StopReason | None = None

    def move_to(point: Array) -> None:
        with np.errstate(over="ignore"):  # A trial step may be too long for float32.
            parameters.flat[:] = point
        trainer.load()

    def evaluate(point: Array) -> tuple[float, Array]:
        nonlocal latest_loss
        move_to(point)
        cost = trainer.gradient(examples, order, gradient)
        latest_loss = referee.reported(cost, len(order))
        return sum(cost) / len(order), gradient.flat.astype(np.float64)

    def end_iteration(intermediate_result: OptimizeResult) -> None:
        """A line search ends on the point that it accepts, so that is where the state stands."""
        nonlocal outcome, started
        accepted[:] = intermediate_result.x
        outcome = referee.judge(latest_loss, None, perf_counter() - started)
        started = perf_counter()
        if outcome is not None:
            raise StopIteration

    options = {"maxiter": plan.epochs, "maxfun": max_evaluations, "gtol": plan.tolerance}
    try:
        # SciPy's vector work wakes BLAS threads, which then spin on the cores the engine needs.
        with serial_blas:
            result = minimize(
                evaluate,
                accepted.copy(),
                method="L-BFGS-B",
                jac=True,
                callback=end_iteration,
                options=options,
            )
    finally:
        move_to(accepted)  # An interrupt or a failed search leaves the state at a trial point.
    if not run.iterations:
        evaluate(accepted)
        run.loss = latest_loss
    if not math.isfinite(run.loss):
        return StopReason.DIVERGED
    return outcome or (StopReason.CONVERGED, StopReason.EXHAUSTED, StopReason.STUCK)[result.status]
