"""Starting weights."""

import numpy as np

from ...graphs.loop import Shapes, Weights


def glorot(shapes: Shapes, rng: np.random.Generator) -> Weights:
    """Uniform matrices in the range of Glorot and Bengio (2010), and zero biases."""

    def draw(shape: tuple[int, ...]) -> np.ndarray:
        limit = np.sqrt(6 / sum(shape)) if len(shape) == 2 else 0.0
        return rng.uniform(-limit, limit, shape).astype(np.float32)

    return {name: draw(shape) for name, shape in shapes.items()}
