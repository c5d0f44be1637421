"""The study's settings, and changes to them written as ``name=value``."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, get_type_hints

from theano_sysid.families.rnn.settings import RnnSettings

# The least and greatest value of each setting. A record of 1,000 samples must hold two windows.
LIMITS = {
    "seeds": (1, 1000),
    "records": (1, 1000),
    "state": (1, 256),
    "batch": (1, 1024),
    "rate": (1e-12, 1e30),
    "window": (2, 500),
    "updates": (1, 10_000_000),
    "k": (1, 10_000_000),
    "validate_every": (1, 10_000),
    "pretrain_updates": (0, 10_000_000),
    "pretrain_horizon": (1, 200),
}
MAX_SWEEP_POINTS = 200


@dataclass(frozen=True)
class StudySettings:
    """How many repetitions to run, on at most how many training records each, and how."""

    seeds: int = 6
    records: int = 40
    rnn: RnnSettings = field(default_factory=RnnSettings)

    def __post_init__(self) -> None:
        values = self.flat()
        for name, (least, greatest) in LIMITS.items():
            if not least <= values[name] <= greatest:
                raise ValueError(f"{name} must be from {least} to {greatest}, not {values[name]}")

    def flat(self) -> dict[str, Any]:
        """Every setting, by the name that `changed` takes."""
        return {"seeds": self.seeds, "records": self.records, **asdict(self.rnn)}

    def changed(self, assignments: Iterable[str]) -> Self:
        """Return a copy with each ``name=value`` applied."""
        values = self.flat() | dict(map(_parse, assignments))
        seeds, records = values.pop("seeds"), values.pop("records")
        return replace(self, seeds=seeds, records=records, rnn=RnnSettings(**values))

    def grid(self, axes: Sequence[str]) -> dict[str, Self]:
        """Every combination of ``name=value,value,...``, under labels such as ``state=8 k=500``."""
        choices = {name: values.split(",") for name, _, values in (a.partition("=") for a in axes)}
        if len(choices) < len(axes):
            raise ValueError("name each swept setting once, as in --over state=8,16")
        if math.prod(map(len, choices.values())) > MAX_SWEEP_POINTS:
            raise ValueError(f"a sweep has at most {MAX_SWEEP_POINTS} points; give fewer values")
        assignments = ([f"{name}={v}" for v in values] for name, values in choices.items())
        return {" ".join(point): self.changed(point) for point in itertools.product(*assignments)}


QUICK = (
    "seeds=3",
    "records=4",
    "updates=1500",
    "k=150",
    "validate_every=100",
    "pretrain_updates=300",
)
# The commands that add to a finished study.
BEYOND_THE_PAPER = ("repeat", "variants", "regimes", "recipe", "auto", "extras")
FEWER_SEEDS = ("seeds=3",)
EXTRA_STATES = (8, 16, 48)
# Enough to find a difference of 10% on the arm; docs/choices.md has the calculation.
ARM_SEEDS = 48


def _parse(assignment: str) -> tuple[str, Any]:
    name, _, text = assignment.partition("=")
    types = {"seeds": int, "records": int} | get_type_hints(RnnSettings)
    if name not in types:
        raise ValueError(f"unknown setting {name!r}; choose from {', '.join(types)}")
    try:
        return name, types[name](text)
    except ValueError:
        kind = "whole number" if types[name] is int else "number"
        raise ValueError(f"{name} takes a {kind}, not {text!r}; write {name}=VALUE") from None
