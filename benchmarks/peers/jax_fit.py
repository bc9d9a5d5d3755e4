"""JAX, with the whole fit in one jitted scan. Compiling and moving the data are not timed."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.workload import ALPHA, BETA_1, BETA_2, EPSILON, RATE, SEED, Workload

ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "logistic": jax.nn.sigmoid}

# XLA can compile a whole loop as one kernel, which made the tiny workload three times as fast. It
# then multiplies matrices naively, so this is worth trying on small steps alone. `environment`
# lifts XLA's own limit on the loop's size, which cannot be set for one program.
ONE_KERNEL = {"xla_cpu_experimental_ynn_fusion_type": ""}
MANY_KERNELS = {"xla_disable_hlo_passes": "small-while-loop-hoisting"}
SMALL_STEP_FLOPS = 1e6


def _short_product(a, b):
    short = (each.astype(jnp.bfloat16) for each in (a, b))
    return jnp.matmul(*short, preferred_element_type=jnp.float32)


# Left to itself, JAX would take the gradient of this product in float32.
_mixed_product = jax.custom_vjp(_short_product)
_mixed_product.defvjp(
    lambda x, w: (_short_product(x, w), (x, w)),
    lambda kept, delta: (
        _short_product(delta, kept[1].T).astype(kept[0].dtype),
        _short_product(kept[0].T, delta),
    ),
)
PRODUCTS = {
    "float32": jnp.matmul,
    "bfloat16 operands": _mixed_product,
    "bfloat16 results": lambda x, w: x.astype(jnp.bfloat16) @ w.astype(jnp.bfloat16),
}


def tweaks(workload: Workload) -> list[dict]:
    small = workload.flops_per_row * workload.batch < SMALL_STEP_FLOPS
    loops = [{"unroll": 8}, *({"one_kernel": True, "unroll": unroll} for unroll in (1, 8))]
    precisions = [{"precision": name} for name in PRODUCTS if name != "float32"]
    first = (precisions if workload.bfloat16 else []) + (loops if small else [])
    return [*first, {"transposed": True}, {"gather_once": True}]


def prepare(
    workload: Workload,
    one_kernel: bool = False,
    transposed: bool = False,
    precision: str = "float32",
    **looping,
):
    layers = [(w.T.copy() if transposed else w, b) for w, b in workload.initial_layers()]
    X = workload.X if precision == "float32" else workload.X.astype(jnp.bfloat16)
    data = jax.device_put((layers, X, workload.y.astype(np.int32)))
    in_order = np.tile(np.arange(workload.rows, dtype=np.int32), (workload.epochs, 1))
    loss = partial(_loss, ACTIVATIONS[workload.activation], transposed, product=PRODUCTS[precision])
    step = partial(_step, workload, loss)
    program = jax.jit(partial(_train, workload, step, **looping)).lower(*data, in_order)
    train = program.compile(ONE_KERNEL if one_kernel else MANY_KERNELS)

    def fit() -> float:
        # XLA shuffles by sorting, so NumPy does it instead.
        orders = np.random.default_rng(SEED).permuted(in_order, axis=1)
        _, losses = jax.block_until_ready(train(*data, orders))
        return float(np.asarray(losses)[-1])

    return fit


def _train(workload, step, layers, X, y, orders, gather_once=False, unroll=1):
    whole = workload.rows - workload.rows % workload.batch

    def gather(rows):
        return tuple(array.at[rows].get(mode="promise_in_bounds") for array in (X, y))

    def advance(state, batch):
        return step(state, *(batch if gather_once else gather(batch)))

    def epoch(state, order):
        batches = order[:whole].reshape(-1, workload.batch)
        batches = gather(batches) if gather_once else batches
        state, costs = lax.scan(advance, state, batches, unroll=unroll)
        total = costs.sum()
        if whole < workload.rows:
            state, cost = step(state, *gather(order[whole:]))
            total += cost
        return state, total / workload.rows

    moments = (jax.tree.map(jnp.zeros_like, layers),) * workload.n_moments
    return lax.scan(epoch, (layers, moments, 0.0), orders)


def _loss(activation, transposed, layers, x, y, product=jnp.matmul):
    for i, (weights, bias) in enumerate(layers):
        x = product(activation(x) if i else x, weights.T if transposed else weights) + bias
    return -jnp.sum(jax.nn.log_softmax(x) * jax.nn.one_hot(y, x.shape[1])) / len(x)


def _step(workload, loss, state, x, y):
    layers, moments, count = state
    value, gradient = jax.value_and_grad(loss)(layers, x, y)
    cost = value * len(x) + ALPHA / 2 * sum(jnp.vdot(w, w) for w, _ in layers)
    gradient = [
        (by_weights + ALPHA / len(x) * weights, by_bias)
        for (by_weights, by_bias), (weights, _) in zip(gradient, layers, strict=True)
    ]
    change, moments = _change(workload, gradient, moments, count + 1)
    return (jax.tree.map(jnp.add, layers, change), moments, count + 1), cost


def _change(workload, gradient, moments, count):
    each, momentum = jax.tree.map, workload.momentum
    if workload.solver == "adam":
        mean = each(lambda m, g: BETA_1 * m + (1 - BETA_1) * g, moments[0], gradient)
        square = each(lambda s, g: BETA_2 * s + (1 - BETA_2) * g * g, moments[1], gradient)
        size = RATE * jnp.sqrt(1 - BETA_2**count) / (1 - BETA_1**count)
        return each(lambda m, s: -size * m / (jnp.sqrt(s) + EPSILON), mean, square), (mean, square)
    if not momentum:
        return each(lambda g: -RATE * g, gradient), ()
    push = partial(each, lambda velocity, g: momentum * velocity - RATE * g)
    velocity = push(moments[0], gradient)
    return push(velocity, gradient), (velocity,)
