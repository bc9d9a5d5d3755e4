"""Emitted code checks no bounds, so the engines that emit it check types and shapes first."""

from __future__ import annotations

import numpy as np

from ranvier.engines.interface import Array, Order, Rows, State, StepConfig
from ranvier.network import Network


def check_array(array: Array, shape: tuple[int, ...], name: str) -> None:
    dtype = array.dtype
    if dtype.kind not in "biuf" or dtype.itemsize > 8 or not dtype.isnative:
        raise TypeError(f"{name} must hold numbers of up to 64 bits in native order, not {dtype}")
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")


def check_indices(indices: Order, name: str) -> None:
    if (
        indices.dtype not in (np.int32, np.int64)
        or indices.ndim != 1
        or not indices.flags.c_contiguous
    ):
        raise TypeError(f"{name} must be a contiguous vector of 32- or 64-bit integers")


def check_rows(X: Rows, network: Network) -> None:
    width = network.inputs
    if isinstance(X, np.ndarray):
        check_array(X, (len(X), width), "X")
        return
    if getattr(X, "format", None) != "csr":
        raise TypeError(f"X must be an array or a CSR matrix, not {type(X).__name__}")
    if network.embedding:
        raise TypeError("a network with an embedding takes dense rows")
    if X.shape[1:] != (width,) or X.indptr.shape != (X.shape[0] + 1,):
        raise ValueError(
            f"X has shape {X.shape} and {len(X.indptr)} row pointers; need {width} columns"
        )
    check_array(X.data, (len(X.data),), "X")


def check_config(state: State, config: StepConfig) -> None:
    if len(state.moments) != config.optimizer.n_moments or config.batch_size < 1:
        raise ValueError(
            "the step config needs a batch size, and the state its optimiser's moments"
        )
