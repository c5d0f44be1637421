import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import kurtosis
from theano_sysid.reproduce.systems.cart_pole import DT, MAX_FORCE, TRACK, advance, state_at
from theano_sysid.reproduce.systems.cart_pole_records import cart_pole_records


def lagrange(_, q, force):
    """The same plant from its mass matrix, in position and angle."""
    _, angle, speed, spin = q
    coupling = 0.1 * 0.5 * np.cos(angle)
    mass = [[1.1, coupling], [coupling, 0.1 * 1.0**2 / 3]]
    forces = [force + 0.1 * 0.5 * spin**2 * np.sin(angle), 0.1 * 9.81 * 0.5 * np.sin(angle)]
    return [speed, spin, *np.linalg.solve(mass, forces)]


def test_the_plant_follows_lagranges_equations():
    start = [0.3, 2.0, -1.0, 4.0]
    state = state_at(*start)
    for _ in range(50):
        state = advance(state, 3.0)
    expected = solve_ivp(lagrange, (0, 50 * DT), start, args=(3.0,), rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(state, state_at(*expected.y[:, -1]), atol=1e-5)


def test_records_swing_and_balance_within_the_limits():
    u, y, clean = cart_pole_records((30, 1, 1)).train
    assert np.abs(u).max() <= MAX_FORCE
    assert np.abs(clean[..., 0]).max() <= TRACK
    angles = np.arctan2(clean[..., 1], clean[..., 2])
    assert np.histogram(angles, 12, (-np.pi, np.pi))[0].min() > 50
    assert (np.abs(angles) < 0.5).all(axis=1).sum() >= 8
    assert np.std(y - clean) == pytest.approx(0.01, rel=0.05)
    assert kurtosis(y - clean, axis=None) == pytest.approx(3, abs=1)
