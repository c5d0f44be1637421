"""Float32 kernels for NVIDIA cards, printed from a `Program` for numba-cuda."""
