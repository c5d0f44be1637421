"""The parameters of the motor in rig.csv, from its equations.

make_rig.py simulated it with drive 1000, knee 6, lag 0.03, back_emf 5, dry 150 and viscous 0.8.
"""

from pathlib import Path

import theano_sysid as ts


def rates(x, u, p):
    push, speed = x
    drive = p.drive * ts.math.tanh(u[0] / p.knee)
    friction = p.dry * ts.math.tanh(speed / 4) + p.viscous * speed
    return (drive - push - p.back_emf * speed) / p.lag, push - friction


motor = ts.Equations(
    rates,
    outputs=lambda x, u, p: [x[1]],
    states=["push", "speed"],
    parameters={
        "drive": 400,
        "knee": ts.Parameter(15, low=0, unit="V"),
        "lag": ts.Parameter(0.08, low=0, unit="s"),
        "back_emf": 2,
        "dry": 60,
        "viscous": ts.Parameter(2, low=0),
    },
)

if __name__ == "__main__":
    train, test = (
        ts.read(Path(__file__).with_name(name), "volt", "speed")
        for name in ("rig.csv", "rig_test.csv")
    )
    model = ts.fit(train, method=motor)
    print(f"RMSE on the test run: {model.score(test)['speed'].rmse:.2f}, where the noise is 1")
