"""PyTorch on a GPU: its fused optimiser, and a whole epoch in one CUDA graph.

Capturing the graph and moving the data are not timed. Several `members` use batched products.
"""

import torch
from torch.nn import functional

from benchmarks.peers.torch_fit import ACTIVATIONS
from benchmarks.workload import ALPHA, BETA_1, BETA_2, EPSILON, RATE, SEED, Workload

VARIANTS = (
    {},
    {"gather_once": True},
    {"gather_once": True, "transposed": True},
    {"gather_once": True, "tf32": True},
)


def prepare(workload: Workload, tf32=False, members=1, transposed=False, gather_once=False):
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    X, y = (torch.as_tensor(each).cuda() for each in (workload.X, workload.y.astype("int64")))
    stack, activation = (members,) if members > 1 else (), ACTIVATIONS[workload.activation]
    start = [
        torch.as_tensor(array).cuda().expand(stack + array.shape)
        for w, b in workload.initial_layers()
        for array in (w.T.copy() if transposed else w, b[None] if stack else b)
    ]
    parameters = [each.contiguous().clone().requires_grad_() for each in start]
    weights, biases = parameters[::2], parameters[1::2]
    groups, betas = [{"params": weights}, {"params": biases}], (BETA_1, BETA_2)
    optimizer = torch.optim.Adam(groups, RATE, betas, EPSILON, fused=True, capturable=True)
    order = torch.arange(len(X), device="cuda").repeat(*stack, 1)

    def dense(x, w, b):
        return (torch.baddbmm if stack else torch.addmm)(b, x, w.mT if transposed else w)

    def step(x, classes):
        for layer in zip(weights[:-1], biases[:-1], strict=True):
            x = activation(dense(x, *layer))
        scores, rows = dense(x, weights[-1], biases[-1]).flatten(0, -2), classes.shape[-1]
        loss = functional.cross_entropy(scores, classes.flatten())
        norms = torch._foreach_norm([w.detach() for w in weights])
        optimizer.zero_grad()
        loss.backward(scale)
        optimizer.param_groups[0]["weight_decay"] = ALPHA / rows
        optimizer.step()
        return loss.detach(), norms

    def epoch(order):
        if gather_once:
            batches = X[order].split(workload.batch, -2), y[order].split(workload.batch, -1)
            steps = [step(*batch) for batch in zip(*batches, strict=True)]
        else:
            steps = [step(X[rows], y[rows]) for rows in order.split(workload.batch, -1)]
        losses = torch.stack([loss for loss, _ in steps])
        norms = torch.stack([norm for _, norms in steps for norm in norms])
        return losses.mean() + ALPHA / 2 * norms.square().sum() / order.numel()

    scale, graph = torch.tensor(float(members), device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):  # A graph needs a first run, on another stream.
        torch.cuda.synchronize()
        epoch(order[..., : 2 * workload.batch])
    with torch.cuda.graph(graph):
        loss = epoch(order)

    @torch.no_grad()
    def fit(_read_by_the_graph=(X, y, scale)) -> float:
        torch.manual_seed(SEED)
        torch._foreach_copy_(parameters, start)
        torch._foreach_zero_([each for s in optimizer.state.values() for each in s.values()])
        for _ in range(workload.epochs):
            order.copy_(torch.rand(order.shape, device="cuda").argsort())
            graph.replay()
        return loss.item()

    return fit
