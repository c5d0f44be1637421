import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from theano_sysid.linear import kalman, kalman_predict, log_likelihood, smooth


@pytest.mark.parametrize("entries", [2**20, 16 * 6], ids=["one block", "many blocks"])
@pytest.mark.parametrize(("m", "p", "missing"), [(2, 2, 0.0), (1, 3, 0.4), (0, 1, 0.1)])
def test_smoother_matches_dense_joint_gaussian(plants, monkeypatch, entries, m, p, missing):
    monkeypatch.setattr(kalman, "_BLOCK_ENTRIES", entries)
    model = plants.model(3, m, p)
    u, y = plants.record(model, 90, missing)
    mean, covariance, density = plants.posterior(model, u, y)
    assert_allclose(smooth(model, u, y), mean, atol=1e-8)
    assert log_likelihood(model, [u], [y]) == pytest.approx(density)
    for block in kalman.smoothed_blocks(model, u, y):
        expected = np.einsum("titj->tij", covariance)[block.rows]
        assert_allclose(block.covariances[block.slots], expected, atol=1e-8)


def test_prediction_is_the_mean_given_earlier_samples(plants):
    model = plants.model(3, 1, 2)
    u, y = plants.record(model, 20, missing=0.3)
    y[14:] = np.nan
    y_hat = kalman_predict(model, u, y)
    for t in range(len(y)):
        earlier = np.where(np.arange(len(y))[:, None] < t, y, np.nan)
        x = plants.posterior(model, u, earlier)[0][t]
        assert_allclose(y_hat[t], model.C @ x + model.D @ u[t] + model.d, atol=1e-9)


def test_later_outputs_leave_a_prediction_unchanged(plants):
    model = plants.model(2, 1, 1)
    u, y = plants.record(model, 100)
    before = kalman_predict(model, u, y)
    y[60:] += 5
    assert_array_equal(kalman_predict(model, u, y)[:61], before[:61])


def test_transposed_arrays_are_named(plants):
    model = plants.model(2, 1, 2)
    u, y = plants.record(model, 500)
    with pytest.raises(ValueError, match=r"\(2, 500\)"):
        kalman_predict(model, u, y.T)
