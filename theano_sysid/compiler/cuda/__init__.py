"""Float32 kernels for NVIDIA cards, printed from a `Program` for numba-cuda."""

import numpy as np

# numba-cuda 0.30 cannot compile without this name, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)
