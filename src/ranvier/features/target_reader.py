"""Reading the target of every block of a table just as its sample's was read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ranvier.features.inference import ColumnReader, Hints
from ranvier.features.schema import NumberColumn, Quantity, read_strictly
from ranvier.features.table import ColumnError, Table
from ranvier.features.targets import Classes, TargetColumn
from ranvier.features.text import factorise, text_of

_MISSING, _UNSEEN = -1, -2


@dataclass(frozen=True, eq=False)
class TargetReader:
    amounts: Quantity
    classes: Classes | None
    index_of: dict[str, int]
    """For each cell's text, its place among the classes."""

    @classmethod
    def of(cls, sample: Table, name: str, target: TargetColumn, hints: Hints) -> TargetReader:
        """`target` is what `read_target` made of the sample, which has every class."""
        if target.classes is None:
            found = ColumnReader(sample, hints, lambda remark: None).quantity(name)
            return cls(found[0] if found else NumberColumn(name, hints.decimal or "."), None, {})
        distinct, places = factorise(sample.columns[name])
        indices = np.full(len(distinct), _MISSING)
        indices[places[target.present]] = target.values
        index_of = dict(zip(map(text_of, distinct), indices.tolist(), strict=True))
        return cls(NumberColumn(name), target.classes, index_of)

    def read(self, table: Table) -> TargetColumn:
        name = self.amounts.name
        if self.classes is None:
            values = read_strictly(self.amounts, table)
            present, odd, fault = ~np.isnan(values), np.isinf(values), "a target must be finite"
        else:
            distinct, places = factorise(table.columns[name])
            values = np.array([self.index_of.get(text_of(c), _UNSEEN) for c in distinct])[places]
            present, odd, fault = values >= 0, values == _UNSEEN, "it is none of the classes"
        if odd.any():
            raise ColumnError(f"{table.describe(name, odd)}: {fault}", name)
        return TargetColumn(present, values[present], self.classes)
