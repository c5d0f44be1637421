"""Write rig.csv and rig_test.csv: two simulated runs of a small DC motor.

Its drive saturates and its shaft has dry friction, so a network does better than a linear model.
"""

from pathlib import Path

import numpy as np

ROWS, DT, SUBSTEPS = 1000, 0.02, 20


class Motor:
    """It starts at rest. Its `speed` is in rad/s, and free of noise."""

    current, speed = 0.0, 0.0

    def apply(self, volt: float) -> None:
        """Hold a voltage for one sample."""
        for _ in range(SUBSTEPS):
            drive = 8 * np.tanh(volt / 6)
            friction = 150 * np.tanh(self.speed / 4) + 0.8 * self.speed
            self.current += DT / SUBSTEPS * (drive - 2 * self.current - 0.04 * self.speed) / 0.06
            self.speed += DT / SUBSTEPS * (250 * self.current - friction)


def run(seed: int) -> np.ndarray:
    """Rows of time (s), commanded voltage (V) and measured speed (rad/s)."""
    rng = np.random.default_rng(seed)
    volts = np.repeat(rng.uniform(-12, 12, ROWS), rng.integers(2, 16, ROWS))[:ROWS].round(2)
    motor, speeds = Motor(), []
    for volt in volts:
        speeds.append(motor.speed)
        motor.apply(volt)
    return np.column_stack([DT * np.arange(ROWS), volts, speeds + rng.normal(0, 1, ROWS)])


if __name__ == "__main__":
    for seed, name in enumerate(["rig.csv", "rig_test.csv"]):
        path = Path(__file__).with_name(name)
        np.savetxt(path, run(seed), "%.2f", ",", header="time,volt,speed", comments="")
