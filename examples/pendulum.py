"""An upright pendulum: identified while a controller balances it, then balanced by MPC."""

from types import SimpleNamespace

import numpy as np
from scipy.integrate import solve_ivp

import theano_sysid as ts

DT, TRUE = 0.02, SimpleNamespace(gravity=20.0, damping=0.5, motor=3.0)
rng = np.random.default_rng(0)


def rates(x, u, p):
    angle, speed = x
    return speed, p.gravity * ts.math.sin(angle) - p.damping * speed + p.motor * u[0]


def run(controller, samples):
    """The real thing. ts.math takes plain numbers too, so the same function simulates it."""
    x, torques, angles = np.zeros(2), [], []
    for _ in range(samples):
        angles.append(x[0] + rng.normal(0, 0.003))
        torques.append(controller(angles))
        x = solve_ivp(lambda _, x: rates(x, torques[-1:], TRUE), (0, DT), x).y[:, -1]
    return np.array(torques), np.array(angles)


def balance(angles):
    """Proportional and derivative, with a test signal."""
    speed = (angles[-1] - angles[-2:][0]) / DT
    return 4 * np.sign(np.sin(len(angles) ** 1.3 / 40)) - 16 * angles[-1] - 2 * speed


pendulum = ts.Equations(
    rates,
    outputs=lambda x, u, p: [x[0]],
    states=["angle", "speed"],
    parameters={"gravity": 60, "damping": 1.5, "motor": 1},
)
model = ts.fit(ts.Dataset(*run(balance, 1500), DT, ["torque"], ["angle"]), method=pendulum)

mpc = ts.MPC(model, horizon=30)
_, angles = run(lambda angles: mpc.step(angles[-1], 0.3)[0], 200)
print(f"Asked to lean at 0.3 rad, it leans at {angles[-50:].mean():.3f}")
