import numpy as np
import pytest
from scipy.signal import lfilter

import theano_sysid as ts
from theano_sysid.select import search

METHODS = ["n4sid-em", "rnn", "residual"]


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def brief(monkeypatch):
    """For what must hold however little the search does."""
    monkeypatch.setattr(search, "EFFORT", search.Effort(scale=0.08))


@pytest.fixture
def half_effort(monkeypatch):
    """For plants that need more of the search than most tests give it."""
    monkeypatch.setattr(search, "EFFORT", search.Effort(scale=0.5))


def second_order(samples, seed, noise=0.03):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=samples)
    return u, lfilter([0, 0.2, 0.1], [1, -1.5, 0.7], u) + noise * rng.normal(size=samples)


@pytest.fixture(scope="session")
def plant():
    return second_order


@pytest.fixture(scope="module")
def model(method, frugal):
    """Fitted on three experiments of unequal lengths, with offsets."""
    u, y = zip(*(second_order(n, n) for n in (80, 300, 1000)), strict=True)
    data = ts.Dataset([x + 5 for x in u], [10 * x + 1e6 for x in y], 0.02, ["volt"], ["speed"])
    return ts.fit(data, method, progress=False)


@pytest.fixture(scope="session")
def unseen():
    u, y = second_order(3000, 1)
    return u.clip(-3.5, 3.5)[:, None] + 5, 10 * y[:, None] + 1e6
