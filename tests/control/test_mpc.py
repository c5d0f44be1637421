import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.optimize import lsq_linear, minimize

import theano_sysid as ts
from theano_sysid.control.mpc import SolveWarning

FREE = (-np.inf, np.inf)
EXACT = {"disturbance_rate": 0, "tolerance": 1e-13, "max_iterations": 500}
pytestmark = pytest.mark.filterwarnings("error::theano_sysid.control.mpc.SolveWarning")


def test_equals_the_riccati_solution(linear_model):
    rng = np.random.default_rng(0)
    A, B, C = 0.7 * rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), rng.normal(size=(2, 3))
    D, Q, R = rng.normal(size=(2, 2)), np.array([[2, 0.5], [0.5, 1]]), np.diag([0.3, 0.7])
    P = solve_discrete_are(A, B, C.T @ Q @ C, R + D.T @ Q @ D, s=C.T @ Q @ D)
    gain = np.linalg.solve(R + D.T @ Q @ D + B.T @ P @ B, B.T @ P @ A + D.T @ Q @ C)
    controller = ts.MPC(
        linear_model(A, B, C, D), 100, bounds=FREE, output_weight=Q, input_weight=R,
        change_weight=0, delay=1, disturbance_rate=0,
    )  # fmt: skip
    controller.state[:3] = x = np.array([1.0, -2.0, 0.5])
    for _ in range(5):
        u = controller.step(None, [0, 0])
        np.testing.assert_allclose(u, -gain @ x, rtol=1e-7)
        x = A @ x + B @ u
    assert controller.plan.iterations <= 2


def residuals(model, state, y, u, previous, reference, roots, delay):
    """The cost of a plan as a sum of squares, from the stepper alone."""
    q, r, s, terminal = roots
    stepper = model.stepper()
    stepper.state = state
    inputs = [*u, u[-1]]
    y_hat = np.array([stepper.step(v, None if t or delay else y) for t, v in enumerate(inputs)])
    errors, changes = y_hat - reference, np.diff(u, axis=0, prepend=[previous])
    parts = q * errors[1 - delay :], terminal * errors[-1], r * (u - 3.0), s * changes
    return np.concatenate([part.ravel() for part in parts])


@pytest.mark.parametrize("delay", [0, 1])
def test_matches_scipy_with_bounds(make_model, kind, delay):
    model, N = make_model(kind), 8
    _, u_scale, y_mean, y_scale = model.whitening
    low, high, previous = np.array([2.7, 3.0]), np.array([3.4, 5.0]), [3.1, 3.5]
    roots = q, r, s, terminal = 3 / y_scale, 0.1 / u_scale, 0.2 / u_scale, 2 / y_scale
    reference = y_mean + y_scale * np.sin(np.arange(N + 1)[:, None] + [0, 2])
    controller = ts.MPC(
        model, N, bounds=(low, high), output_weight=q**2, input_weight=r**2, change_weight=s**2,
        terminal_weight=terminal**2, input_reference=3, delay=delay, **EXACT,
    )  # fmt: skip
    controller.reset([previous] * 3, [y_mean + 0.3 * y_scale] * 3)
    controller.step(y_mean, reference)
    plan, bounds = controller.plan, (np.tile(low, N), np.tile(high, N))

    def errors(u):
        u = u.reshape(N, 2)
        return residuals(model, controller.state, y_mean, u, previous, reference, roots, delay)

    if kind == "linear":
        constant = errors(np.zeros(2 * N))
        matrix = np.transpose([errors(unit) - constant for unit in np.eye(2 * N)])
        best = lsq_linear(matrix, -constant, bounds, method="bvls", tol=1e-14).x
    else:
        best = minimize(
            lambda u: errors(u) @ errors(u), np.tile(previous, N), method="SLSQP",
            bounds=np.transpose(bounds), options={"ftol": 1e-12, "maxiter": 300},
        ).x  # fmt: skip
    assert 0 < np.sum((plan.u == low) | (plan.u == high)) < plan.u.size
    assert plan.cost == pytest.approx(errors(plan.u) @ errors(plan.u), rel=1e-10)
    assert plan.cost == pytest.approx(errors(best) @ errors(best), rel=1e-8)
    np.testing.assert_allclose(plan.u.ravel(), best, atol=1e-3)


def closed_loop(controller, pole, gain, push, bias, steps=1100, feedthrough=0.0, every=1):
    """A first-order plant told to hold 1, which is disturbed from sample 50 on."""
    x, u = 0.0, 0.0
    for t in range(steps):
        y = x + feedthrough * u + bias * (t >= 50)
        (u,) = controller.step(None if t % every else y, 1.0)
        x = pole * x + gain * (u + push * (t >= 50))
    return y


@pytest.mark.parametrize("input_weight", [0, 0.5])
@pytest.mark.parametrize(("push", "bias"), [(0.4, 0), (0, -0.3)])
@pytest.mark.parametrize(("pole", "K"), [(0.9, 0), (0.9, 0.5), (1, 0), (1, 0.5), (1.05, 0.1)])
def test_a_disturbance_leaves_no_offset(linear_model, pole, K, push, bias, input_weight):
    model = linear_model([[pole]], [[0.1]], [[1]], K=[[K]])
    controller = ts.MPC(model, 20, bounds=(-3, 3), input_weight=input_weight)
    assert closed_loop(controller, pole, 0.12, push, bias) == pytest.approx(1, abs=1e-4)


def test_no_offset_with_gaps_in_the_measurements(linear_model):
    controller = ts.MPC(linear_model([[0.9]], [[0.1]], [[1]], K=[[0.3]]), 20)
    assert closed_loop(controller, 0.9, 0.1, 0.4, 0, every=3) == pytest.approx(1, abs=1e-3)


@pytest.mark.filterwarnings("ignore::theano_sysid.ExtrapolationWarning")
def test_no_offset_for_any_model_with_feedthrough(make_model, kind):
    model = make_model(kind, inputs=2, outputs=1)
    u_mean, u_scale, _, y_scale = model.whitening
    plant, y = model.stepper(), None
    reference = model.linearize(u_mean + 0.1 * u_scale).y_offset
    controller = ts.MPC(model, 15, delay=1, input_weight=0.1, input_reference=u_mean)
    for _ in range(1200):
        y = plant.step(controller.step(y, reference) + 0.1 * u_scale) + 0.005 * y_scale
    np.testing.assert_allclose(y, reference, atol=1e-4 * y_scale[0])


def test_a_fitted_model_in_awkward_units():
    rng = np.random.default_rng(0)
    u = rng.normal(size=600)
    y = np.convolve(u, [0, *0.1 * 0.9 ** np.arange(200)])[:600] + 0.01 * rng.normal(size=600)
    model = ts.fit(ts.Dataset(1e-9 * u, 1e6 + y), "n4sid-em", order=1, progress=False)
    controller, x = ts.MPC(model), 0.0
    for _ in range(600):
        x = 0.9 * x + 0.1 * (1e9 * controller.step(1e6 + x, 1e6 + 0.5)[0] + 0.3)
    assert x == pytest.approx(0.5, abs=1e-4)


def test_a_warm_start_saves_iterations(make_model):
    model = make_model("residual")
    controller, iterations = ts.MPC(model, 30, disturbance_rate=0), []
    for _ in range(20):
        controller.step(None, model.whitening.restore(np.array([0.5, -0.5])))
        iterations.append(controller.plan.iterations)
    assert iterations[-1] < iterations[0]


def test_the_state_follows_the_inputs_that_were_applied(make_model):
    model = make_model("rnn")
    controller, stepper = ts.MPC(model, 5, disturbance_rate=0), model.stepper()
    controller.step([100, 90], [100, 99])
    controller.step([101, np.nan], [100, 99], applied=[2.5, 4.5])
    stepper.step([2.5, 4.5], [100, 90])
    np.testing.assert_array_equal(controller.state, stepper.state)


@pytest.mark.parametrize("input_weight", [0, 1])
def test_a_failed_solve_is_bounded_and_says_so_and_passes(linear_model, input_weight):
    model = linear_model([[0.9]], [[0.1]], [[1]], K=[[0.5]])
    controller = ts.MPC(model, 20, bounds=(0.5, 2), input_weight=input_weight)
    closed_loop(controller, 0.9, 0.1, 0, 0, steps=30)
    with pytest.warns(SolveWarning, match="failed"):
        (u,) = controller.step(1e300, 1.0)
    assert 0.5 <= u <= 2
    assert controller.plan.status == "failed"
    assert closed_loop(controller, 0.9, 0.1, 0, 0, steps=400) == pytest.approx(1, abs=1e-3)


def test_the_iteration_limit_says_so(make_model):
    controller = ts.MPC(make_model("rnn"), bounds=(2, 5), max_iterations=1)
    with pytest.warns(SolveWarning, match="max_iterations"):
        u = controller.step(None, [101, 120])
    assert ((u >= 2) & (u <= 5)).all()
    assert controller.plan.status == "iteration limit"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": 0}, "horizon must be"),
        ({"horizon": 10**9}, "past the limit"),
        ({"bounds": (1, 0)}, "no input lies"),
        ({"bounds": 5}, "pair"),
        ({"bounds": (np.nan, 1)}, "one number or 2"),
        ({"output_weight": [1, 2, 3]}, "2×2 matrix"),
        ({"input_weight": [[1, 2], [2, 1]]}, "semidefinite"),
        ({"change_weight": "much"}, "must hold numbers"),
        ({"delay": 2}, "0 or 1"),
        ({"disturbance_rate": 2}, "from 0 to 1"),
    ],
)
def test_bad_settings(make_model, settings, message):
    with pytest.raises(ValueError, match=message):
        ts.MPC(make_model("linear"), **settings)


def test_bad_samples(make_model):
    with pytest.raises(ValueError, match="no input"):
        ts.MPC(make_model("linear", inputs=0))
    controller = ts.MPC(make_model("linear"))
    for y, reference in [([1], [1, 2]), ([1, np.inf], [1, 2]), ([1, 2], [1, np.nan]), ([1, 2], 1)]:
        with pytest.raises(ValueError):
            controller.step(y, reference)
    assert controller.plan is None
