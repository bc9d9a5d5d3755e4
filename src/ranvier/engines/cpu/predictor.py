"""Prediction, straight from the caller's parameters: there is no copy to go stale."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ranvier.engines.codegen.function import Vectors
from ranvier.engines.cpu.parallel.planning import new_program
from ranvier.engines.cpu.runtime import job as jobs
from ranvier.engines.cpu.runtime.job import Source
from ranvier.engines.cpu.runtime.program import Program
from ranvier.engines.cpu.runtime.workspace import PaddedParameters, matrix
from ranvier.engines.cpu.step.inputs import Embedding
from ranvier.engines.cpu.step.passes import Passes
from ranvier.engines.interface import Array, NonFiniteInputError, Predictor, Rows
from ranvier.formulas.activations import ACTIVATIONS
from ranvier.formulas.expression import Expression
from ranvier.formulas.outputs import Output
from ranvier.network import Network, Parameters


def _point_at(program: Program, X: Source, result: Array) -> None:
    """Make all the rows one batch."""
    job = program.job
    job.X, job.result.data = X, result.ctypes.data
    job.available = job.rows = job.batch_size = len(result)


def _run(program: Program) -> None:
    program.run(-(-program.job.rows // program.chunk_rows))
    if program.job.not_finite:
        raise NonFiniteInputError


def _forward(passes: Passes, network: Network) -> None:
    if network.embedding:
        Embedding(passes, network.embedding)
    passes.forward()


class CpuPredictor:
    """A thread takes an idle program and puts it back, so that no two share a workspace.
    One that met a fault is not put back."""

    def __init__(
        self, v: Vectors, threads: int, parameters: Parameters, output: Output, depth: int | None
    ) -> None:
        self.v, self.threads, self.parameters, self.output = v, threads, parameters, output
        self.layers = parameters.network.layers[:depth]
        self.network = parameters.network
        self._one_row = (1, self.network.inputs)
        self._idle: dict[Any, list[Any]] = {}

    def __call__(self, X: Rows) -> Array:
        if X.shape == self._one_row and type(X) is np.ndarray:
            stage: tuple[Array, Program, Array] = self._take(X.dtype, self._stage, X)
            row, program, result = stage
            row[...] = X
            _run(program)
            result = result.copy()
            self._idle[X.dtype].append(stage)
            return result
        form, source = jobs.describe_rows(X, self.network)
        result = np.empty((X.shape[0], self.layers[-1].outputs), self.parameters.dtype)
        if len(result):
            size = min(4 ** -(-(len(result) - 1).bit_length() // 2), 4096)  # A few sizes serve all.
            program = self._take((form, size), self._plan, form, size, X)
            _point_at(program, source, result)
            _run(program)
            self._idle[form, size].append(program)
        return result

    def _take(self, key: Any, make: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self._idle[key].pop()
        except LookupError:
            self._idle.setdefault(key, [])
        return make(*arguments)

    def _stage(self, X: Array) -> tuple[Array, Program, Array]:
        """A program with arrays of its own: copying one row is quicker than pointing at it."""
        row, result = X.copy(), np.empty((1, self.layers[-1].outputs), self.parameters.dtype)
        form, source = jobs.describe_rows(row, self.network)
        program = self._plan(form, 1, row)
        _point_at(program, source, result)
        return row, program, result

    def _plan(self, form: jobs.InputFormat, rows: int, X: Rows) -> Program:
        program = new_program(self.v, self.layers, rows, self.threads, entries=form.room)
        passes = Passes(program.listings[0], self.layers, self.parameters.arrays)
        passes.fetch_rows(form, self.network.inputs, None, jobs.has_many_zeros(X))
        _forward(passes, self.network)
        passes.write_predictions(self.output.value, passes.inputs[-1])
        program.seal()
        return program


class EnsemblePredictor:
    """One program takes a lone row through every member: a call for each would take as long."""

    def __init__(self, v: Vectors, members: Sequence[Parameters], many_rows: Predictor) -> None:
        self.v, self.members, self.many_rows = v, members, many_rows
        self._one_row = (1, members[0].network.inputs)
        self._idle: list[tuple[Array, Program, Array]] = []

    def __call__(self, X: Rows) -> Array:
        if (
            X.shape != self._one_row
            or type(X) is not np.ndarray
            or X.dtype != self.members[0].dtype
        ):
            return self.many_rows(X)
        try:
            row, program, logits = stage = self._idle.pop()
        except IndexError:
            row, program, logits = stage = self._stage(X.copy())
        row[...] = X
        _run(program)
        result = logits[:, np.newaxis].copy()
        self._idle.append(stage)
        return result

    def _stage(self, row: Array) -> tuple[Array, Program, Array]:
        first = self.members[0].network
        form, source = jobs.describe_rows(row, first)
        program = new_program(self.v, first.layers, 1, threads=1)
        logits, fetched = matrix(self.v, len(self.members), first.outputs), None
        for place, member in enumerate(self.members):
            network = member.network
            if (network.inputs, network.outputs) != (first.inputs, first.outputs):
                raise ValueError("the members of an ensemble need the same inputs and outputs")
            passes = Passes(program.listings[0], network.layers, member.arrays)
            if fetched is None:
                passes.fetch_rows(form, network.inputs, None, jobs.has_many_zeros(row))
                fetched = passes.inputs[0], passes.zeros_likely[0]
            passes.inputs[0], passes.zeros_likely[0] = fetched
            passes.inputs[-1] = logits[place : place + 1]
            _forward(passes, network)
        program.seal()
        _point_at(program, source, row)
        return row, program, logits


def input_gradient(
    v: Vectors, threads: int, parameters: Parameters, output: Output, X: Rows, upstream: Array
) -> Array:
    network = parameters.network
    if network.embedding:
        raise ValueError("a network with an embedding has no gradient by its inputs")
    form, source = jobs.describe_rows(X, network)
    targets = jobs.describe_targets(upstream, X.shape[0], network.outputs)
    result = np.empty(X.shape, parameters.dtype)
    if not len(result):
        return result
    padded = PaddedParameters(v, network, 1)
    padded.load([parameters])
    program = new_program(v, network.layers, len(result), threads, learning=True)
    passes = Passes(program.listings[0], network.layers, padded.first, learning=True)
    passes.fetch_rows(form, network.inputs, None, False)
    passes.forward()
    unused_value = Expression((("constant", 0.0),))
    passes.compute_loss(
        (unused_value, output.backward), (), upstream.dtype, upstream.ndim == 1, None
    )
    passes.backward()
    by_input, identity = matrix(v, program.chunk_rows, network.inputs), ACTIVATIONS["identity"]
    passes.backpropagate(0, identity.slope, by_input, by_input)
    passes.write_predictions(identity.value, by_input)
    program.seal()
    _point_at(program, source, result)
    program.job.targets = targets
    _run(program)
    return result
