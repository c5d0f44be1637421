"""A controller with default settings brings a linear plant to its reference."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag, solve_discrete_are
from scipy.signal import cont2discrete, tf2ss

import theano_sysid as ts
from theano_sysid.control.dead_time import DeadTimes
from theano_sysid.optimise.networks import blank, delayed, tapped

pytestmark = pytest.mark.filterwarnings("error::theano_sysid.control.mpc.SolveWarning")
STABLE = ["lags", "wrong way", "ringing"]
KINDS = [*STABLE, "integrating", "integrating, wrong way", "unstable", "double integrator"]


def transfer_function(kind, rng):
    """In continuous time with a sample as the unit, and of a size near 1."""
    slow = np.exp(rng.uniform(np.log(3), np.log(100)))
    lags = np.polymul([slow, 1], [slow * rng.uniform(0.05, 0.5), 1])
    damping = rng.uniform(0.01, 0.1)
    return {
        "lags": ([1], lags),
        "wrong way": ([-slow * rng.uniform(0.2, 2), 1], lags),
        "ringing": ([1], [(slow / 3) ** 2, 2 * damping * slow / 3, 1]),
        "integrating": ([1 / slow], [slow * rng.uniform(0.02, 0.3), 1, 0]),
        "integrating, wrong way": ([-rng.uniform(0.1, 0.5), 1 / slow], [slow / 5, 1, 0]),
        "double integrator": ([(3 + slow) ** -2], [1, 0, 0]),
        "unstable": ([1], np.polymul([10 + slow, -1], [0.05 * slow, 1])),
    }[kind]


def random_plant(kinds, rng):
    """A, B, C, the dead times and an observer's gain: `kinds` of channel, mixed on both sides."""
    size = len(kinds)
    parts = [cont2discrete(tf2ss(*transfer_function(kind, rng)), 1) for kind in kinds]
    A, B, C = (block_diag(*(part[i] for part in parts)) for i in range(3))
    into, out_of = np.eye(size) + rng.uniform(-0.4, 0.4, (2, size, size))
    B, C = B @ into, out_of @ C
    # With a long dead time and a wrong gain, no controller holds an unstable plant, and a double
    # integrator takes too long for a test.
    longest = {"unstable": 3, "double integrator": 20}.get(kinds[0], 80)
    delays = rng.integers(longest, size=size) * rng.integers(2)
    P = solve_discrete_are(A.T, C.T, 10 ** rng.uniform(-2, 2) * B @ B.T, np.eye(size))
    return A, B, C, delays, A @ P @ C.T @ np.linalg.inv(C @ P @ C.T + np.eye(size))


@pytest.mark.parametrize("seed", range(14))
def test_random_plants_with_a_wrong_gain(linear_model, seed):
    rng = np.random.default_rng(seed)
    kinds = [KINDS[seed % 7], *rng.choice(STABLE, seed // 7)]
    (A, B, C, delays, K), size = random_plant(kinds, rng), len(kinds)
    reference, gain = rng.uniform(0.2, 0.4, size), rng.choice([0.7, 1.3], size)
    model = linear_model(A, B, C, K=K)
    model = replace(model, network=delayed(model.network, delays.tolist()))
    controller = ts.MPC(model, [None, 1, 20][seed % 3], bounds=(-2, 2))

    x, inputs, settled = np.zeros(len(A)), [np.zeros(size)] * delays.max(), 0
    while settled < 300:
        assert len(inputs) < 10_000
        settled = settled + 1 if np.abs(C @ x - reference).max() < 0.003 else 0
        inputs.append(gain * controller.step(C @ x, reference))
        x = A @ x + B @ [inputs[-1 - delay][channel] for channel, delay in enumerate(delays)]


@pytest.fixture
def drum(linear_model):
    """The level first falls, then rises."""
    slow, fast = np.exp(-1 / np.array([40, 5]))
    return linear_model(np.diag([slow, fast]), [[1 - slow], [1 - fast]], [[2, -1]], K=0.01)


def settle(controller, steps, **call):
    plant, y = controller.model.stepper(), None
    for _ in range(steps):
        y = plant.step(controller.step(y, **call))
    return y[0]


@pytest.mark.parametrize("dead_time", [0, 30])
def test_with_a_terminal_weight_a_short_horizon_is_refused(drum, dead_time):
    model = replace(drum, network=delayed(drum.network, [dead_time]))
    settings = {"terminal_weight": 1, "delay": 1, "bounds": (-1, 1)}
    with pytest.raises(ValueError, match="horizon of 8") as refusal:
        ts.MPC(model, 8, **settings)
    least = int(re.search(r"the least that would is (\d+)", str(refusal.value))[1])
    with pytest.raises(ValueError, match=f"the least that would is {least}"):
        ts.MPC(model, least - 1, **settings)
    controller = ts.MPC(model, least, **settings)
    assert settle(controller, 2500, reference=0.3) == pytest.approx(0.3, abs=0.01)


def test_a_wrong_way_output_is_held_in_its_band(drum):
    controller = ts.MPC(drum, 10, bounds=(-2, 2), output_bounds=(0.3, 0.4), delay=1)
    assert settle(controller, 300, price=1) == pytest.approx(0.3, abs=1e-3)


def test_the_horizon_covers_the_dead_time_and_the_settling(linear_model):
    pole = np.exp(-1 / 40)
    model = linear_model([[pole]], [[1 - pole]], [[1]])
    controller = ts.MPC(replace(model, network=delayed(model.network, [300])))
    controller.step(0.0, 1.0)
    assert controller.horizon == pytest.approx(300 + 3 * 40, abs=2)
    assert controller.plan.u.shape == (controller.horizon, 1)
    assert np.count_nonzero(np.abs(np.diff(controller.plan.u[:, 0], 2)) > 1e-12) < 50
    assert controller.plan.y[-1] == pytest.approx(1, abs=1e-3)


def test_a_long_horizon_on_a_very_unstable_plant(linear_model):
    model = linear_model([[1.5]], [[1]], [[1]], K=1.2)
    assert settle(ts.MPC(model, 500, delay=1), 60, reference=1) == pytest.approx(1)


def test_only_the_delay_that_all_effects_share_is_taken_out(make_model):
    model = make_model("linear")
    network = delayed(tapped(model.network, np.array([0, 0]), np.array([2, 3])), [1])
    assert DeadTimes.of(network).delays == [3]
    whitening = model.whitening._replace(u_mean=np.array([3.0]), u_scale=np.array([0.5]))
    model = replace(
        model,
        network=network,
        whitening=whitening,
        input_names=("u",),
        input_range=np.array([[0], [6]]),
    )
    controller = ts.MPC(model, 10, disturbance_rate=0)
    stepper = model.stepper()
    stepper.state = controller.state
    for y in [100, 90], [101, 95], [99, 99], [100, 98]:
        u = controller.step(y, [101, 99])
        np.testing.assert_allclose(controller.state, stepper.state, atol=1e-12)
        stepper.step(u, y)
    controller.state = stepper.state
    np.testing.assert_allclose(controller.state, stepper.state)


def test_a_network_that_is_unstable_at_one_reference_only(linear_model):
    network = blank(1, 1, 2, 1)
    given = {
        "A": [[1, 0.1], [-0.1, 0.97]], "B": [[0], [0.1]], "C": [[1, 0]], "K": [[0.5], [0.6]],
        "W_x": [[2, 0]], "c": [-2], "V_x": [[0], [0.15]], "b": [0, 0.1],
    }  # fmt: skip
    network.weights.update({name: np.array(values, float) for name, values in given.items()})
    model = replace(linear_model([[0]], [[0]], [[0]]), network=network)
    assert abs(model.linearize(y=1).poles).max() > 1.1 > 1 > abs(model.linearize().poles).max()
    controller = ts.MPC(model, bounds=(-1.5, 1.5), delay=1)
    plant, y = model.stepper(), None
    for reference in 1, -0.5:
        for _ in range(200):
            y = plant.step(1.2 * controller.step(y, reference))
        assert y == pytest.approx(reference, abs=0.01)


def test_a_plan_leaves_a_region_where_the_input_does_nothing(linear_model):
    network = blank(1, 1, 2, 1)
    weights = network.weights
    weights["A"][0, 0], weights["V_x"][0], weights["W_u"][0], weights["C"][0, 0] = 0.8, 0.2, 1, 1
    model = replace(linear_model([[0]], [[0]], [[0]]), network=network)
    controller = ts.MPC(model, delay=1, change_weight=1e-4)
    controller.reset([-40.0] * 50, [-1.0] * 50)
    assert settle(controller, 100, reference=0.5) == pytest.approx(0.5, abs=0.01)
