"""How the paper's network is trained."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class RnnSettings:
    """The paper fixes `window` and `k`; the rest were chosen on validation data."""

    state: int = 32
    batch: int = 64
    rate: float = 3e-4
    window: int = 50
    updates: int = 30_000
    k: float = 2000.0
    validate_every: int = 250
    pretrain_updates: int = 10_000
    pretrain_horizon: int = 20


class Run(NamedTuple):
    """One network to train. `pretraining` says where step 1 feeds the future inputs."""

    seed: int
    pretraining: Literal["none", "literal", "causal"] = "none"
