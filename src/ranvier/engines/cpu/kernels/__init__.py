"""The kernels. `codegen.kernel` explains their signatures, and `job` what they are told.

Every matrix that they write has rows padded to whole vectors. A sum always takes its terms in
order, whatever the tile or the thread, so results are the same for any number of threads.
"""
