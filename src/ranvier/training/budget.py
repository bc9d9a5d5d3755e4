"""How the memory that rows may take is shared out."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from ranvier.training.resources import total_memory

LEAST_MEMORY = 1 << 16
LARGEST_BLOCK, BLOCKS_IN_A_SAMPLE = 1 << 24, 4
"""Larger blocks train no faster. So on any usual machine they have one size, and give one model."""

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", re.IGNORECASE)


def bytes_in(size: object) -> int | None:
    """From a number of bytes, or words like "500MB" and "2 GiB". None if it is neither."""
    if isinstance(size, int | float | np.integer):
        return int(size) if 0 <= size < 2**63 else None
    if not (match := _SIZE.fullmatch(size.strip()) if isinstance(size, str) else None):
        return None
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


@dataclass(frozen=True)
class Budget:
    total: int

    @classmethod
    def of(cls, max_memory: int | float | str | None) -> Budget:
        """The default is half of the machine's memory, or of the container's."""
        return cls(bytes_in(max_memory) or int(min(total_memory(), 2**62) / 2))

    @property
    def table_bytes(self) -> int:
        """The most for a table that is held whole, since encoding it makes several copies."""
        return self.total // 4

    @property
    def block_bytes(self) -> int:
        return min(LARGEST_BLOCK, self.total // 16)

    @property
    def sample_bytes(self) -> int:
        return BLOCKS_IN_A_SAMPLE * self.block_bytes
