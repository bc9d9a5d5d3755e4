"""Where each matrix lies, in regions of the GPU's memory that are allocated whole."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from ranvier.engines.cuda.kernels.matrix import Matrix
from ranvier.engines.interface import Array
from ranvier.network import Network
from ranvier.network.layers import Key


class Layout:
    """The moments, the sums and the gradient are regions laid out as "values" is."""

    def __init__(self, network: Network | None = None) -> None:
        self.sizes: Counter[str] = Counter()
        self.constants: list[tuple[Matrix, Array]] = []
        self.parameters: dict[Key, Matrix] = {
            key: self.matrix(*(1, *shape)[-2:], region="values", in_patches=key[0] == "weights")
            for key, shape in (network.shapes if network else {}).items()
        }

    def matrix(self, *shape: int, region: str = "work", in_patches: bool = True) -> Matrix:
        matrix = Matrix(region, self.sizes[region], shape[0], shape[1], in_patches)
        self.sizes[region] += matrix.size
        return matrix

    def constant(self, numbers: Any, in_patches: bool = False) -> Matrix:
        matrix = self.matrix(*np.shape(numbers), in_patches=in_patches)
        self.constants.append((matrix, laid_out(matrix, numbers)))
        return matrix


def laid_out(matrix: Matrix, numbers: Any) -> Array:
    flat = np.zeros(matrix.size)
    flat[matrix.offset(*np.indices((matrix.rows, matrix.columns)))] = numbers
    return flat
