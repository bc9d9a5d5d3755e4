"""The kernels. `runtime.binding` explains their signatures, and `runtime.job` what they are told.

Every matrix that they write has rows padded to whole vectors. A sum takes its terms in an order
that sizes alone decide, so results are the same for any number of threads.
"""
