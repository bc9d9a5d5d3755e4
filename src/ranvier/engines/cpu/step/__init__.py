"""A training step or a prediction, put together from kernels."""
