"""Numba kernels for the CPU, printed from a `Program` over explicit vector registers."""
