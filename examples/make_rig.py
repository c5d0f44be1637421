"""Write rig.csv and rig_test.csv: two simulated runs of a small DC motor.

Its drive saturates and its shaft has dry friction, so a network does better than a linear model.
"""

from pathlib import Path

import numpy as np

ROWS, DT, SUBSTEPS = 1000, 0.02, 20


def run(seed: int) -> np.ndarray:
    """Rows of time (s), commanded voltage (V) and measured speed (rad/s)."""
    rng = np.random.default_rng(seed)
    volts = np.repeat(rng.uniform(-12, 12, ROWS), rng.integers(2, 16, ROWS))[:ROWS].round(2)
    speeds, current, speed = [], 0.0, 0.0
    for volt in volts:
        speeds.append(speed)
        for _ in range(SUBSTEPS):
            drive, friction = 8 * np.tanh(volt / 6), 150 * np.tanh(speed / 4) + 0.8 * speed
            current += DT / SUBSTEPS * (drive - 2 * current - 0.04 * speed) / 0.06
            speed += DT / SUBSTEPS * (250 * current - friction)
    return np.column_stack([DT * np.arange(ROWS), volts, speeds + rng.normal(0, 1, ROWS)])


if __name__ == "__main__":
    for seed, name in enumerate(["rig.csv", "rig_test.csv"]):
        path = Path(__file__).with_name(name)
        np.savetxt(path, run(seed), "%.2f", ",", header="time,volt,speed", comments="")
