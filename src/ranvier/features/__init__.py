"""From a table's columns to a network's inputs, in two layers.

A `Schema` says what each column means, and turns it into numbers or category codes. `TableInputs`
stands on that, and scales and one-hot encodes them for a plain network. `EmbeddedInputs` does the
like for a network that learns an embedding of each column.
"""

from ranvier.features.containers import as_table
from ranvier.features.embedded import EmbeddedInputs
from ranvier.features.inference import Hints, infer_schema
from ranvier.features.inputs import ImageInputs, TableInputs
from ranvier.features.schema import Schema
from ranvier.features.table import ColumnError, Table

__all__ = [
    "ColumnError",
    "EmbeddedInputs",
    "Hints",
    "ImageInputs",
    "Schema",
    "Table",
    "TableInputs",
    "as_table",
    "infer_schema",
]
