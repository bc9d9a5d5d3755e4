"""The reference engine, in NumPy: it teaches backpropagation, and it judges the fast engine."""

from ranvier.engines.reference.engine import ReferenceEngine

__all__ = ["ReferenceEngine"]
