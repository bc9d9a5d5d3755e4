"""Dropout masks from a counter-based generator: a hash of the seed, step, layer, row and unit.

With no state to advance, every engine and any number of threads drop the same units. The
arguments are unsigned 32-bit integers, whose arithmetic wraps around.
"""

from ranvier.formulas.vocabulary import Element

DRAWS = 1 << 24
"""A draw is a whole number below this, which float32 holds exactly."""


def _scramble(x: Element) -> Element:
    # The multipliers are those of MurmurHash3's last stage: each bit in flips half the bits out.
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


def row_key(seed: Element, step: Element, layer: Element, row: Element) -> Element:
    """A key for one row of one step's batch, in one layer."""
    return _scramble(_scramble(_scramble(_scramble(seed) + step) + layer) + row)


def draw(key: Element, unit: Element) -> Element:
    """A unit is dropped at rate p when its draw is below p * DRAWS."""
    return _scramble(key + unit) >> 8
