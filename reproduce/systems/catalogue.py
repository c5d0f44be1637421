"""The paper's three systems. The reasons for these numbers are in docs/choices.md."""

from dataclasses import replace

from .arm import ARM
from .excitation import Multisine, SquareWave
from .experiment import Experiment, Records
from .mass_spring import mass_spring_damper

_LINEAR = Experiment(
    title="Linear mass-spring-damper",
    plant=mass_spring_damper(k3=0.0),
    excitation=(Multisine(low=0.02, high=3.0, rms=4.0),),
    dt=0.05,
    samples=1000,
    counts=(40, 10, 10),
    noise_share=0.0162,
    seed=1,
)

SYSTEMS = {
    "linear_msd": _LINEAR,
    "nonlinear_msd": replace(
        _LINEAR,
        title="Nonlinear mass-spring-damper",
        plant=mass_spring_damper(k3=140.0),
        noise_share=0.0008,
        seed=2,
    ),
    "mdof_msd": Experiment(
        title="MDOF mass-spring-damper",
        plant=ARM,
        excitation=(
            Multisine(low=1.0, high=40.0, rms=7.0),
            SquareWave(amplitude=1.5, shortest=0.5, longest=2.0),
        ),
        dt=0.005,
        samples=5000,
        counts=(16, 4, 6),
        noise_share=0.0367,
        seed=3,
    ),
}


def generate(name: str) -> Records:
    """Simulate the records of one of `SYSTEMS`. Every call gives the same numbers."""
    if name not in SYSTEMS:
        raise ValueError(f"unknown system {name!r}: choose from {', '.join(SYSTEMS)}")
    return SYSTEMS[name].run()
