"""Forecasts, prices, and limits on outputs and rates, against independent solvers."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog, minimize

import theano_sysid as ts

pytestmark = pytest.mark.filterwarnings("error::theano_sysid.control.mpc.SolveWarning")


def forecast_of(model, state, u):
    """The outputs after the first, from the stepper alone; the last input is held."""
    stepper = model.stepper()
    stepper.state = state
    return np.array([stepper.step(row) for row in u])[1:]


def test_matches_scipy_with_everything_at_once(make_model, kind):
    model, N = make_model(kind), 10
    u_mean, _, y_mean, y_scale = model.whitening
    forecast = u_mean[0] + 0.1 * np.sin(np.arange(N + 1))
    price, Q = 0.2 * np.cos(np.arange(N)), 3 / y_scale**2

    def outputs(u):
        return forecast_of(model, controller.state, np.c_[forecast, np.r_[u, u[-1]]])

    def changes(u):
        return np.diff(u, prepend=u_mean[1])

    def cost(u):
        return np.sum((outputs(u) - reference) ** 2 @ Q) + 0.1 * np.sum(changes(u) ** 2) + price @ u

    controller = ts.MPC(
        model, N, disturbances=["u0"], rate_bounds=(-0.15, 0.26), output_weight=Q,
        terminal_weight=0, change_weight=0.1, disturbance_rate=0, tolerance=1e-12,
    )  # fmt: skip
    controller.reset([[forecast[0], u_mean[1]]] * 5, [y_mean] * 5)
    # The reference lies beyond a band around the outputs of a plan that keeps the rate limits.
    held, ramp, far = (
        outputs(u_mean[1] + np.minimum(0.25 * np.arange(N), top)) for top in (0, 0.6, 2)
    )
    margin, reference = np.abs(ramp - held).max(axis=0) / 5, far[-1]
    low, high = (np.r_[[y_mean], ramp + side * margin] for side in (-1, 1))
    controller.step(None, reference, forecast=forecast, price=price, output_bounds=(low, high))

    def room(u):
        y, rates = outputs(u), changes(u)
        return np.r_[
            ((y - low[1:]) / margin).flat,
            ((high[1:] - y) / margin).flat,
            rates + 0.15,
            0.26 - rates,
        ]

    best = minimize(
        cost, np.full(N, u_mean[1]), method="SLSQP", constraints={"type": "ineq", "fun": room},
        options={"ftol": 1e-11, "maxiter": 200},
    )  # fmt: skip
    plan, u = controller.plan, controller.plan.u[:, 0]
    assert plan.status == "converged" and not plan.violation.any()
    assert -1e-6 < room(u)[: 4 * N].min() < 1e-6
    assert -1e-12 < room(u)[4 * N :].min() < 1e-9
    assert plan.cost == pytest.approx(cost(u), rel=1e-8)
    assert plan.cost == pytest.approx(best.fun, rel=1e-6)


@pytest.fixture
def house(linear_model):
    """Heat and the outdoor temperature warm the air, and the air the walls."""
    return linear_model([[0.7, 0.25], [0.05, 0.94]], [[0.5, 0.05], [0, 0.01]], [[1, 0]], K=0.1)


def impulses(model, state, outdoor):
    """The outputs with no heat, and what each sample's heat adds."""
    heats = np.eye(len(outdoor), len(outdoor) - 1)
    cold = forecast_of(model, state, np.c_[0 * outdoor, outdoor])
    return cold[:, 0], np.hstack(
        [forecast_of(model, state, np.c_[h, outdoor]) - cold for h in heats.T]
    )


@pytest.mark.parametrize("currency", [1e-6, 1e4])
def test_with_no_reference_the_cost_is_that_of_a_linear_program(house, currency):
    N = 48
    outdoor, price = 5 * np.sin(np.arange(N + 1) / 4), currency * (1 + 2 * (np.arange(N) % 24 > 15))
    controller = ts.MPC(house, N, disturbances="u1", bounds=(0, 6), output_bounds=(20, 24))
    controller.state[:2] = 21, 17
    controller.step(None, forecast=outdoor, price=price)
    cold, G = impulses(house, controller.state, outdoor)
    best = linprog(price / currency, np.r_[G, -G], np.r_[24 - cold, cold - 20], bounds=(0, 6))
    assert controller.plan.status == "converged"
    assert price @ controller.plan.u[:, 0] / currency == pytest.approx(best.fun, rel=1e-3)
    assert controller.plan.y[1:].min() == pytest.approx(20, abs=1e-7)


def test_bounds_that_cannot_be_met_are_passed_least_and_the_plan_says_so(house):
    N, outdoor = 30, np.zeros(31)
    controller = ts.MPC(
        house, N, disturbances=["u1"], bounds=(0, 6), rate_bounds=(-0.5, 0.5),
        output_bounds=(20, 21), terminal_weight=0,
    )  # fmt: skip
    controller.state[:2] = 15, 17
    controller.step(None, 10, forecast=0)
    cold, G = impulses(house, controller.state, outdoor)
    changes, slack = np.eye(N, 2 * N) - np.eye(N, 2 * N, k=-1), -np.eye(N)
    best = linprog(
        np.repeat([0, 1], N), np.r_[np.c_[G, slack], np.c_[-G, slack], changes, -changes],
        np.r_[21 - cold, cold - 20, np.full(2 * N, 0.5)], bounds=[(0, 6)] * N + [(0, None)] * N,
    )  # fmt: skip
    y = controller.plan.y[1:, 0]
    assert np.sum(np.abs(y - np.clip(y, 20, 21))) == pytest.approx(best.fun, rel=1e-6)
    assert controller.plan.status == "bounds not met"
    assert controller.plan.violation == pytest.approx(20 - y.min())


@pytest.mark.filterwarnings("ignore::theano_sysid.ExtrapolationWarning")
@pytest.mark.parametrize("priced", [False, True])
def test_no_offset_at_a_reference_or_a_bound(make_model, kind, priced):
    model = make_model(kind, inputs=2, outputs=1)
    (u_mean, u_scale, _, y_scale), plant, y, inputs = model.whitening, model.stepper(), None, []
    measured = u_mean[1] + 0.2
    local = model.linearize([u_mean[0] + 0.1, measured])
    gain = (local.C @ np.linalg.solve(np.eye(len(local.A)) - local.A, local.B) + local.D)[0, 0]
    (level,) = local.y_offset
    call = {"reference": level}
    if priced:
        call = {"price": np.sign(gain), "output_bounds": (level, None)}
    controller = ts.MPC(
        model, 15, disturbances=["u1"], bounds=(2, 4), rate_bounds=(-0.1, 0.1), delay=1
    )
    for _ in range(400):
        inputs.extend(controller.step(y, forecast=measured, **call))
        y = plant.step([inputs[-1] + 0.1 * u_scale[0], measured]) + 0.005 * y_scale
    assert y == pytest.approx(level, abs=2e-4 * y_scale[0])
    assert np.abs(np.diff(inputs, prepend=u_mean[0])).max() <= 0.1 + 1e-12


def test_a_forecast_is_acted_on_before_it_comes_true(house):
    def worst_error(rows):
        controller = ts.MPC(house, 20, disturbances=["u1"], rate_bounds=(-0.2, 0.2), delay=1)
        outdoor, plant, y = np.repeat([0.0, -10.0], 30), house.stepper(), [None]
        for t in range(60):
            (heat,) = controller.step(y[-1], 0.0, forecast=outdoor[t : t + rows])
            y.append(plant.step([heat, outdoor[t]]))
        return np.abs(y[1:]).max()

    assert worst_error(30) < worst_error(1) / 2


def test_the_rate_counts_from_the_input_applied_and_the_bounds_come_first(house):
    controller = ts.MPC(house, disturbances=["u1"], bounds=(0, 6), rate_bounds=(-1, 0.5))
    assert controller.step(0.0, 50, applied=3, forecast=0) == pytest.approx(3.5)
    assert controller.step(0.0, -50, applied=5, forecast=0) == pytest.approx(4)
    assert controller.step(0.0, -50, applied=9, forecast=0) == pytest.approx(6)


def test_a_data_frame_is_read_by_name(house):
    table = pd.DataFrame({"u1": np.arange(9.0), "u0": np.arange(9.0) % 2, "y0": 3.0})
    by_name, by_place = (ts.MPC(house, disturbances=["u1"]) for _ in range(2))
    by_name.step(0.0, table, forecast=table, price=table)
    by_place.step(0.0, 3, forecast=range(9), price=table.u0)
    np.testing.assert_array_equal(by_name.plan.u, by_place.plan.u)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"disturbances": ["wind"]}, "'wind', but the model's inputs are u0, u1"),
        ({"disturbances": ["u0", "u1"]}, "no input to control"),
        ({"disturbances": ["u0", "u0"]}, "twice"),
        ({"output_bounds": (24, 20)}, "output_bounds .* from 24 to 20, for 'y0'"),
        ({"output_bounds": ([20, 21, 22], 24)}, "change with time to step"),
        ({"rate_bounds": (1, -1)}, "rate_bounds .* from 1 to -1"),
        ({"rate_bounds": (1, 2)}, "stand still"),
        ({"rate_bounds": 5}, "rate_bounds must be a pair"),
        ({"horizon": 5000, "moves": 5000}, "past the limit"),
    ],
)
def test_bad_settings(house, settings, message):
    with pytest.raises(ValueError, match=message):
        ts.MPC(house, **settings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"forecast": None}, "needs a forecast of u1"),
        ({"forecast": np.ones((5, 2))}, r"forecast has shape \(5, 2\); .* for u1"),
        ({"forecast": []}, r"forecast has shape \(0,\)"),
        ({"forecast": [1, np.nan]}, "forecast is nan in row 1, for 'u1'"),
        ({"price": np.ones((5, 2))}, r"price has shape \(5, 2\); .* for u0"),
        ({"price": "cheap"}, "price must hold numbers"),
        ({"reference": None}, "needs a reference, or output_bounds"),
        ({"output_bounds": ([20, 25], 24)}, "from 25 to 24, for 'y0' in row 1"),
        ({"applied": [1, 2]}, "applied has 2 values; expected 1: u0"),
    ],
)
def test_a_bad_call_is_named_and_changes_nothing(house, call, message):
    good, (refusing, other) = (
        {"reference": 20, "forecast": 5},
        [ts.MPC(house, disturbances=["u1"]) for _ in range(2)],
    )
    for y in 1.0, 2.0:
        with pytest.raises(ValueError, match=message):
            refusing.step(y, **good | call)
        assert refusing.step(y, **good) == other.step(y, **good)
