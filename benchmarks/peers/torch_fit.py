"""PyTorch, with a fused optimiser, no DataLoader or modules, and denormals flushed."""

from contextlib import contextmanager

import torch
from torch.nn import functional

from benchmarks.machine import CORES, fewer_threads
from benchmarks.workload import ALPHA, BETA_1, BETA_2, EPSILON, RATE, SEED, Workload

ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_, "logistic": torch.sigmoid_}


def tweaks(workload: Workload) -> list[dict]:
    precisions = [{"precision": name} for name in ("bfloat16 operands", "bfloat16 results")]
    first = precisions if workload.bfloat16 else []
    return [*first, {"transposed": True}, *({"threads": threads} for threads in fewer_threads())]


def prepare(
    workload: Workload, threads: int = CORES, transposed: bool = False, precision: str = "float32"
):
    dtype = torch.bfloat16 if precision == "bfloat16 results" else torch.float32
    X, y = torch.from_numpy(workload.X).to(dtype), torch.from_numpy(workload.y.astype("int64"))
    layers = [(w.T.copy() if transposed else w, b) for w, b in workload.initial_layers()]
    activation = ACTIVATIONS[workload.activation]

    def dense(x, weights, bias):
        if dtype is not torch.float32:  # What autocast does, without its overhead.
            weights, bias = weights.to(dtype), bias.to(dtype)
        return functional.linear(x, weights, bias) if transposed else torch.addmm(bias, x, weights)

    @_running_on(threads, "medium" if precision == "bfloat16 operands" else "highest")
    def fit() -> float:
        weights = [torch.tensor(w, requires_grad=True) for w, _ in layers]
        biases = [torch.tensor(b, requires_grad=True) for _, b in layers]
        flat_weights = [w.detach().view(-1) for w in weights]
        optimizer = _optimizer(workload, [{"params": weights}, {"params": biases}])
        generator = torch.Generator().manual_seed(SEED)
        for _ in range(workload.epochs):
            total = 0.0
            for batch in torch.randperm(len(X), generator=generator).split(workload.batch):
                x = X.index_select(0, batch)
                for layer in zip(weights[:-1], biases[:-1], strict=True):
                    x = activation(dense(x, *layer))
                scores = dense(x, weights[-1], biases[-1]).float()
                loss = functional.cross_entropy(scores, y.index_select(0, batch))
                squares = sum(w.dot(w).item() for w in flat_weights)
                total += loss.item() * len(batch) + ALPHA / 2 * squares
                optimizer.zero_grad()
                loss.backward()
                # The fused step adds the penalty's gradient for less than autograd would.
                optimizer.param_groups[0]["weight_decay"] = ALPHA / len(batch)
                optimizer.step()
        return total / len(X)

    return fit


def square(matrix) -> torch.Tensor:
    """A product by PyTorch's own BLAS."""
    with _running_on(CORES):
        return torch.from_numpy(matrix) @ torch.from_numpy(matrix)


@contextmanager
def _running_on(threads: int, matmul_precision: str = "highest"):
    # Workers inherit the flush as they start, so none may start outside this. Other contenders
    # share the main thread, and get it back as it was.
    torch.set_num_threads(threads)
    torch.set_float32_matmul_precision(matmul_precision)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _optimizer(workload: Workload, groups: list[dict]) -> torch.optim.Optimizer:
    if workload.solver == "adam":
        return torch.optim.Adam(groups, RATE, (BETA_1, BETA_2), EPSILON, fused=True)
    momentum = workload.momentum
    return torch.optim.SGD(groups, RATE, momentum, nesterov=momentum > 0, fused=True)
