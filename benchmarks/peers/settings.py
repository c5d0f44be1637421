"""The peers' hand settings for each measured set, after their papers and examples.

Those train for up to hours. For a minute, faster learning rates and smaller batches serve
better. Each peer gets all the training samples. No setting was chosen on a test split.
"""

from typing import NamedTuple

from ..accuracy.exam import Exam


class Subnet(NamedTuple):
    states: int
    units: int  # in each of two hidden layers
    look_back: int
    window: int
    batch: int
    learning_rate: float  # at first; it decays to zero as the time runs out
    tau: float | None  # the continuous-time variant's time scale, in samples


class Residual(NamedTuple):
    states: int
    units: int
    step: float  # x⁺ = (1 − step) x + step f(x, u): below 1 for plants slow against their sampling
    penalty: float  # on the weights and the initial state
    adam_steps: int
    lbfgs_steps: int  # after which, if time is left, another start is made


class Settings(NamedTuple):
    held_out: slice  # of each training record, counted from its end
    deepsi: Subnet
    jax_sysid: Residual


# The tanks overflow near the end of their record, and training should see that.
_BY_HAND = {
    "silverbox": Settings(
        slice(-5000, None),
        Subnet(4, 32, 20,  40, 128, 1e-2, None), Residual(2, 12, 1,     1e-9, 100, 10**5),
    ),
    "wiener-hammerstein": Settings(
        slice(-5000, None),
        Subnet(6, 32, 50,  40, 128, 1e-2, None), Residual(6, 12, 1,     1e-9, 100, 10**5),
    ),
    "tanks": Settings(
        slice(-600, -400),
        Subnet(2, 64,  5,  60,  64, 5e-3,   30), Residual(2,  8, 0.1,   1e-4, 500,  1000),
    ),
    "emps": Settings(
        slice(-3000, None),
        Subnet(3, 32, 20, 200,  64, 1e-2,  200), Residual(2,  8, 0.005, 1e-8,   0, 10**5),
    ),
    "drives": Settings(
        slice(-60, None),
        Subnet(3, 64,  6,  40,  64, 1e-2,    3), Residual(3,  8, 0.5,   1e-4, 500,  1000),
    ),
}  # fmt: skip


def settings_for(exam: Exam) -> Settings:
    """By hand for the five benchmarks; for any other set, by its size."""
    shortest, states = int(exam.lengths.min()), min(2 + 2 * exam.y.shape[1], 12)
    look_back, window = min(exam.n, 20), min(shortest // 4, 80)
    general = Settings(
        slice(-min(shortest // 5, 5000), None),
        Subnet(states, 32, look_back, window, 64 if shortest > 300 else 16, 1e-2, None),
        Residual(states, 8, 1, 1 / len(exam.y) ** 1.5, 300, 1000 if shortest < 5000 else 10**5),
    )
    return _BY_HAND.get(exam.name, general)
