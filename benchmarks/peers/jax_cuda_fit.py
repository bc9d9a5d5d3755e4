"""JAX on a GPU, with the whole fit and its shuffling in one jitted scan.

Compiling and moving the data are not timed.
"""

from functools import partial

import jax
import numpy as np

from benchmarks.peers.jax_fit import ACTIVATIONS, _loss, _step, _train
from benchmarks.workload import SEED, Workload

# Putting the loop itself in a CUDA graph (WHILE in xla_gpu_enable_command_buffer) was slower.
VARIANTS = ({}, {"unroll": 8}, {"unroll": 8, "gather_once": True}, {"unroll": 8, "tf32": True})


def prepare(workload: Workload, tf32: bool = False, **looping):
    data = jax.device_put((workload.initial_layers(), workload.X, workload.y.astype(np.int32)))
    step = partial(_step, workload, partial(_loss, ACTIVATIONS[workload.activation], False))

    def train(layers, X, y, keys):
        orders = jax.vmap(lambda key: jax.random.permutation(key, workload.rows))(keys)
        return _train(workload, step, layers, X, y, orders, **looping)

    keys = jax.random.split(jax.random.key(SEED), workload.epochs)
    with jax.default_matmul_precision("tensorfloat32" if tf32 else "highest"):
        program = jax.jit(train).lower(*data, keys)
    compiled = program.compile()
    return lambda: float(np.asarray(jax.block_until_ready(compiled(*data, keys))[1])[-1])
