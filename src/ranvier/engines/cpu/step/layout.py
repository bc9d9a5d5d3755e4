"""Where a step's state lies, and the passes over it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ranvier.engines.cpu.runtime.program import Listing
from ranvier.engines.cpu.runtime.workspace import PaddedParameters, Pieces
from ranvier.engines.cpu.step.inputs import Embedding
from ranvier.engines.cpu.step.passes import Passes
from ranvier.engines.cpu.step.updates import Updates
from ranvier.engines.interface import Array, StepConfig
from ranvier.network import Network, Parameters
from ranvier.network.layers import Key


@dataclass
class Layout:
    """The whole state, for one listing. The parallel layouts have several, each with pieces of the
    state in arrays apart: in one array, a core's prefetching would take another's lines away."""

    network: Network
    listings: Sequence[Listing]
    n_planes: int
    """One for the parameters, and one for each of their moments."""
    chunked: bool
    """Whether a batch takes more than one chunk."""
    transposed: Collection[int]
    """The layers whose weights are held as their transpose."""
    shareable: bool
    """Whether some number of threads could share a listing."""

    def __post_init__(self) -> None:
        self.v = self.listings[0].v
        self.states = [self.room(part, self.n_planes) for part in range(len(self.listings))]

    def pieces_of(self, part: int) -> Pieces | None:
        return None

    def room(self, part: int, n_planes: int) -> PaddedParameters:
        return PaddedParameters(
            self.v, self.network, n_planes, self.pieces_of(part), self.transposed
        )

    def load(self, sets: Sequence[Parameters]) -> None:
        for state in self.states:
            state.load(sets)

    def passes(self, part: int, dropout_seed: int | None) -> Passes:
        return Passes(
            self.listings[part],
            self.network.layers,
            self._parameters_for(part),
            learning=True,
            transposed=self.transposed,
            dropout_seed=dropout_seed,
        )

    def _parameters_for(self, part: int) -> dict[Key, Array]:
        return self.states[part].first

    def updates(
        self,
        part: int,
        passes: Passes,
        embedding: Embedding | None,
        config: StepConfig,
        learning: Sequence[Key],
    ) -> Updates:
        state, chunked, shareable = self.states[part], self.chunked, self.shareable
        return self._new_updates(
            part, passes, embedding, state, config, learning, chunked, shareable
        )

    def _new_updates(self, part: int, *arguments: Any) -> Updates:
        return Updates(*arguments)
