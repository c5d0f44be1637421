import numpy as np
import pytest
from numpy.testing import assert_allclose

from theano_sysid.linear import StateSpace, kalman_predict, predictor_gains
from theano_sysid.linear.statespace import with_wide_prior


def predict(model, u, y, gains, steady):
    x, y_hat = np.zeros(model.order), np.empty(y.shape)
    for t in range(len(y)):
        y_hat[t] = model.C @ x + model.D @ u[t] + model.d
        K = gains[t] if t < len(gains) else steady
        x = model.A @ x + model.B @ u[t] + model.b + K @ np.nan_to_num(y[t] - y_hat[t])
    return y_hat


def scalar_plant(pole, outputs, Q):
    one, C = np.eye(1), np.ones((outputs, 1))
    noises = Q * one, 0.01 * np.eye(outputs)
    return StateSpace(
        pole * one, one, C, 0 * C, np.zeros(1), np.zeros(outputs), *noises, np.zeros(1), one
    )


def test_gains_reproduce_the_kalman_filter(plants):
    model = with_wide_prior(plants.model(3, 1, 2))
    u, y = plants.record(model, 200)
    y_hat = predict(model, u, y, *predictor_gains(model, [y], 60))
    assert_allclose(y_hat, kalman_predict(model, u, y), atol=1e-7)


def test_start_far_from_rest_is_caught_in_any_basis(plants):
    plant = plants.model(2, 1, 1)
    plant = plant._replace(B=1e3 * plant.B, C=1e-3 * plant.C, Q=0 * plant.Q, R=1e-4 * np.eye(1))
    u, y = plants.record(plant, 500)
    gains = predictor_gains(plant, [y], 20, u=[u])
    u, y = plants.record(plant._replace(x0=np.array([2e4, -2e4])), 30)
    assert np.abs(predict(plant, u, y, *gains) - y)[4:].max() < 0.05


def test_gain_for_gappy_outputs_beats_its_neighbours(plants):
    plant = scalar_plant(0.95, 2, Q=1.0)
    u, y = plants.record(plant, 6000, missing=np.array([0.3, 0.6]))
    steady = predictor_gains(plant, [y], 0)[1]
    losses = [np.nanmean((predict(plant, u, y, [], k * steady) - y) ** 2) for k in (1, 0.8, 1.25)]
    assert np.argmin(losses) == 0


@pytest.mark.parametrize(("pole", "Q"), [(1.0, 0.0), (1.05, 0.0), (1.0, 1.0)])
def test_steady_gain_stabilises_when_channels_take_turns_or_never_come(pole, Q):
    plant = scalar_plant(pole, 4, Q)
    y = np.where(np.arange(90)[:, None] % 3 == np.arange(4), 0.0, np.nan)
    steady = predictor_gains(plant, [y], 10)[1]
    assert abs(plant.A - steady @ plant.C).item() < 1
