"""Random models that use all that the compiler knows."""

from dataclasses import dataclass

import numpy as np
import pytest

from theano_sysid.graphs.architecture import Architecture
from theano_sysid.graphs.symbolic import at, sign

# Each is defined, and has a modest slope, for any arguments.
OPERATIONS = [
    lambda a, b: a * b,
    lambda a, b: a - b,
    lambda a, b: a / (2 + at.square(b)),
    lambda a, b: at.sqrt(1 + at.abs(a)) - at.reciprocal(2 + at.sin(b)),
    lambda a, b: at.exp(-at.square(a)) * at.cos(b),
    lambda a, b: at.log(1 + at.sigmoid(a)) + at.softplus(b),
    lambda a, b: at.tan(at.tanh(a)) + at.expm1(at.tanh(b)),
    lambda a, b: at.arcsin(at.sin(a) / 2) * at.arccos(at.tanh(b) / 2),
    lambda a, b: at.sinh(at.arctan(a)) - at.cosh(at.arctan2(b, 2 + at.cos(a))) / 2,
    lambda a, b: at.pow(1 + at.sigmoid(a), at.tanh(b)),
    lambda a, b: at.maximum(a, 1 + 2 * b) - at.minimum(1 + 2 * a, b),
    lambda a, b: at.clip(a, -1, 1) * sign(b),
    lambda a, b: at.switch(at.gt(a, 0) & ~at.ge(b, 1) | at.le(a, -1), a, b) * at.neq(a, 7),
]


@dataclass(frozen=True)
class Tangle(Architecture):
    """Three states, weights that are used many times or are one number, and rows that are cut."""

    seed: int

    @property
    def state_sizes(self):
        return 2 + self.seed % 5, 1, 2

    @property
    def shapes(self):
        n = self.state_sizes[0]
        return {"one": (1,), "b": (n,), "A": (n, n), "row": (1, n), "column": (n, 1)}

    def step(self, p, states, u, y, measured):
        rng, n = np.random.default_rng(self.seed), self.state_sizes[0]
        x, z, pair = states
        tall, flat = [x, x * p.b, p.column @ z], [z, pair[0] * z, u[1][None], p.row @ x]

        def pick(pool):
            return pool[-1 - min(rng.geometric(0.3) - 1, len(pool) - 1)]

        for i in rng.permutation(len(OPERATIONS)):
            pool, row = (tall, flat)[rng.integers(2)], int(rng.integers(-n, n))
            others = [p.one, p.b[row], pick(flat), pick(tall)[row], pick(tall).sum(axis=0)]
            if pool is tall:
                others += [p.b, p.A @ pick(tall), pick(tall)[::-1]]
                others += [at.concatenate([pick(tall)[1:], pick(flat)])]
                others += [at.inc_subtensor(pick(tall)[row], pick(flat)[0])]
            pool.append(OPERATIONS[i](pick(pool), others[rng.integers(len(others))]))
        y_hat = (at.concatenate([flat[-1], tall[-1][:1]]) + p.one) / 2
        x = p.A @ at.tanh(tall[-1] + tall[-2]) + p.b
        return [x, at.tanh(flat[-2]) + p.one, pair / 2 + measured * at.tanh(y - y_hat)], y_hat


@pytest.fixture
def tangle():
    return lambda seed: Tangle(2, 2, seed)
