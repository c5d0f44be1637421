import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import cont2discrete, dlsim
from theano_sysid.reproduce.systems import SYSTEMS


def excite(experiment, samples):
    rng = np.random.default_rng(0)
    return sum(signal(rng, samples, experiment.dt) for signal in experiment.excitation)[:, None]


def duffing(_, x, force, p):
    return [x[1], (force - p.c * x[1] - p.k * x[0] - p.k3 * x[0] ** 3) / p.m]


def arm_in_absolute_angles(_, x, torque, p):
    """Newton's law for each mass, in other coordinates than the plant's."""
    angle, speed = x[:3], x[3:]
    twist, slip = -np.diff(angle), -np.diff(speed)
    links = [p.kg1, p.ka] * twist + [p.kg3, 0] * twist**3 + [p.dg, p.da] * slip
    dry = (p.Fc + p.Fcs / np.cosh(p.alpha * speed[0])) * np.tanh(p.beta * speed[0])
    net = -np.diff([torque - p.Fv * speed[0] - dry, *links, 0])
    return [*speed, *(net / (p.J * np.array([p.am, p.ag, 1 - p.am - p.ag])))]


def test_linear_plant_matches_the_exact_discretisation():
    experiment = SYSTEMS["linear_msd"]
    p, u = experiment.plant.parameters, excite(experiment, 400)
    continuous = ([[0, 1], [-p.k / p.m, -p.c / p.m]], [[0], [1 / p.m]], [[1, 0]], [[0]])
    _, exact, _ = dlsim(cont2discrete(tuple(map(np.array, continuous)), experiment.dt), u)
    np.testing.assert_allclose(experiment.plant.respond(u, experiment.dt), exact, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "equations", "states", "output", "tolerance"),
    [("nonlinear_msd", duffing, 2, 0, 1e-6), ("mdof_msd", arm_in_absolute_angles, 6, 3, 0.03)],
)
def test_nonlinear_plants_match_solve_ivp(name, equations, states, output, tolerance):
    experiment = SYSTEMS[name]
    u, x, expected = excite(experiment, 150), np.zeros(states), []
    for held in u[:, 0]:
        expected.append(x[output])
        arguments = (held, experiment.plant.parameters)
        x = solve_ivp(equations, (0, experiment.dt), x, args=arguments, rtol=1e-9, atol=1e-11)
        x = x.y[:, -1]
    actual = experiment.plant.respond(u, experiment.dt)[:, 0]
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_a_trajectory_can_be_continued_from_its_last_state():
    experiment = SYSTEMS["nonlinear_msd"]
    u = excite(experiment, 40)
    whole = experiment.plant.trajectory(u, experiment.dt)
    rest = experiment.plant.trajectory(u[15:], experiment.dt, start=whole[15])
    np.testing.assert_array_equal(rest, whole[15:])
