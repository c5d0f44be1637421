import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from theano_sysid.linear import Subspace, kalman_predict, n4sid
from theano_sysid.linear.hankel import hankel_factor


def test_factor_matches_explicit_windows_that_cross_no_join(plants):
    plant = plants.model(2, 1, 2)
    u, y = zip(*(plants.record(plant, n) for n in (3, 80, 2500)), strict=True)
    signals = [np.hstack(record) for record in zip(u, y, strict=True)]
    windows = np.array([s[t : t + 6].ravel() for s in signals for t in range(len(s) - 5)])
    mean, factor = hankel_factor(u, y, 6)
    assert_allclose(mean, windows.mean(axis=0))
    assert_allclose(factor.T @ factor, np.cov(windows.T, bias=True), atol=1e-9)


@pytest.mark.parametrize("step", [1.0, 0.01], ids=["well sampled", "oversampled"])
def test_noise_free_plant_with_offsets_is_exact(plants, step):
    poles = np.exp(step * np.array([-0.05 + 0.3j, -0.05 - 0.3j, -0.1 + 1j, -0.1 - 1j]))
    u = plants.rng.standard_normal((5000, 1))
    y = u
    for pole in poles:
        y = lfilter([0, 1], [1, -pole], y, axis=0)
    u, y = u + 2, y.real / y.real.std() - 3
    model = n4sid([u], [y], 4, 20)
    assert_allclose(np.sort_complex(model.poles), np.sort_complex(poles), atol=1e-7)
    y_init = np.where(np.arange(5000)[:, None] < 1000, y, np.nan)
    assert_allclose(kalman_predict(model, u, y_init)[1000:], y[1000:], atol=1e-3)


@pytest.mark.parametrize("missing", [0.0, 0.01, 0.2])
def test_noisy_plant_shows_its_order_and_poles(plants, missing):
    plant = plants.model(3, 2, 2)
    u, y = plants.record(plant._replace(Q=0.01 * plant.Q, R=0.1 * plant.R), 5000, missing)
    subspace = Subspace([u], [y], 10)
    values = subspace.singular_values
    assert np.argmax(values[:9] / values[1:10]) + 1 == 3
    assert_allclose(np.poly(subspace.model(3).A), np.poly(plant.A), atol=0.05)


def test_limits_are_stated(plants):
    u, y = plants.record(plants.model(2, 1, 1), 60)
    with pytest.raises(ValueError, match="at least 120 samples"):
        Subspace([u], [y], 20)
    with pytest.raises(ValueError, match="from 1 to 5"):
        n4sid([u], [y], 6, 5)
