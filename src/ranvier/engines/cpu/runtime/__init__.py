"""How kernels are compiled, given their arguments and memory, and run on threads."""
