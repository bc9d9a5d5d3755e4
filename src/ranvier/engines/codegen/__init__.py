"""A thin layer over LLVM, so that kernels read like ordinary Python."""
