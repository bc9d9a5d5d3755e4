"""One forward and backward pass of the reference engine, laid open to be read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

import numpy as np

from ranvier.data.dataset import Dataset
from ranvier.engines.interface import Array
from ranvier.engines.reference.backpropagation import backward, forward, gradient
from ranvier.engines.reference.embedding import embed
from ranvier.messages import counted, shortened
from ranvier.model.ensemble import dense
from ranvier.model.model import Model

SHOWN_ROWS, SHOWN_INPUTS, SHOWN_UNITS = 3, 8, 6


@dataclass(frozen=True, eq=False, repr=False)
class LayerPass:
    """`inputs`, `sums`, `activations` and `deltas` have a row for each row of X."""

    activation: str
    input_names: list[str]
    weights: Array
    biases: Array
    inputs: Array
    sums: Array
    """`inputs @ weights + biases`. In the last layer, the logits."""
    activations: Array
    deltas: Array
    """The gradient of each row's own loss by its sums."""
    weight_gradients: Array
    bias_gradients: Array
    """Both of the mean loss, so `inputs.T @ deltas / rows`."""

    def table(self, title: str) -> Iterator[list[str]]:
        """A header and then lines, each a name and a cell for each of the first units."""

        def lines(name: str, matrix: Array, endings: list[str]) -> Iterator[list[str]]:
            for ending, values in zip(endings, matrix[:, :SHOWN_UNITS], strict=False):
                yield [name + ending, *map("{:.4g}".format, values + 0.0)]
            if len(matrix) > len(endings):
                yield [f"... {len(matrix) - len(endings):,} more"]

        (width, units), rows = self.weights.shape, len(self.sums)
        inputs = [f" from {shortened(name, 20)}" for name in self.input_names[:SHOWN_INPUTS]]
        by_row = [f", row {i + 1}" * (rows > 1) for i in range(min(rows, SHOWN_ROWS))]
        header = [f"unit {i + 1}" for i in range(min(units, SHOWN_UNITS))]
        title = f"{title}: {width:,} -> {units:,} {shortened(self.activation)}"
        yield [title, *header, *["..."] * (units > SHOWN_UNITS)]
        yield from lines("weight", self.weights, inputs)
        yield from lines("bias", self.biases[np.newaxis], [""])
        yield from lines("sum", self.sums, by_row)
        yield from lines("activation", self.activations, by_row)
        yield from lines("delta", self.deltas, by_row)
        yield from lines("gradient", self.weight_gradients, inputs)
        yield from lines("gradient of bias", self.bias_gradients[np.newaxis], [""])

    def __repr__(self) -> str:
        return _aligned([list(self.table("Layer"))])


@dataclass(frozen=True, eq=False, repr=False)
class Backpropagation:
    loss: float
    """The mean over the rows, with no penalty, dropout or class weights."""
    layers: list[LayerPass]

    def _heading(self) -> str:
        return f"Mean loss {self.loss:.4g} on {counted(len(self.layers[0].sums), 'row')}"

    def _tables(self) -> list[list[list[str]]]:
        return [list(each.table(f"Layer {i}")) for i, each in enumerate(self.layers, 1)]

    def __repr__(self) -> str:
        return f"{self._heading()}\n\n{_aligned(self._tables())}"

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            name, *rest = map(escape, cells)
            numbers = "".join(f"<{tag}>{cell}</{tag}>" for cell in rest)
            return f'<tr><{tag} style="text-align:left">{name}</{tag}>{numbers}</tr>'

        tables = "".join(
            f"<table>{line('th', head)}{''.join(line('td', cells) for cells in rest)}</table>"
            for head, *rest in self._tables()
        )
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{self._heading()}</p>{tables}</div>'


def _aligned(tables: list[list[list[str]]]) -> str:
    width = max(len(line[0]) for table in tables for line in table)

    def text(line: list[str]) -> str:
        return (line[0].ljust(width) + "".join(cell.rjust(11) for cell in line[1:])).rstrip()

    return "\n\n".join("\n".join(map(text, table)) for table in tables)


def backpropagate(model: Model, data: Dataset, member: int = 0) -> Backpropagation:
    """Through one of the model's networks, which stays as it is."""
    if member not in range(count := len(model.ensemble.members)):
        raise ValueError(f"member must be an index from 0 to {count - 1}; got {member!r}.")
    parameters, target, loss = (
        model.ensemble.members[member].copy(),
        model.target,
        model.target.loss,
    )
    x = np.asarray_chkfinite(dense(model.inputs.transform(data.X)), parameters.dtype)
    x = model.ensemble.inputs_of(member, x)
    y = target.encode(target.y_true(data.y))
    y = (y[:, np.newaxis] == np.arange(target.outputs) if y.ndim == 1 else y).astype(x.dtype)

    passes = forward(parameters, embed(parameters, x))
    arguments = passes[-1].z, y, *(np.asarray(value, x.dtype) for _, value in loss.settings)
    deltas = backward(parameters, passes, loss.slope(*arguments))
    total = gradient(parameters, passes, deltas)

    layers, names = [], [column.name for column in model.columns]
    if (
        names != getattr(model.inputs, "origins", names)
        or parameters.network.embedding
        or not names
    ):
        names = [f"input {i + 1}" for i in range(parameters.network.layers[0].inputs)]
    for i, (layer, each) in enumerate(zip(parameters.network.layers, passes, strict=True)):
        is_last = each is passes[-1]
        layers.append(
            LayerPass(
                activation=loss.output.name if is_last else layer.activation.name,
                input_names=names,
                weights=parameters.weights[i],
                biases=parameters.biases[i],
                inputs=each.x,
                sums=each.z,
                activations=loss.output.value(each.z) if is_last else each.a,
                deltas=deltas[i],
                weight_gradients=total.weights[i] / len(x),
                bias_gradients=total.biases[i] / len(x),
            )
        )
        names = [f"unit {unit + 1}" for unit in range(layer.outputs)]
    return Backpropagation(float(loss.value(*arguments).sum()) / len(x), layers)
