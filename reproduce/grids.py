"""The two experiments that explain the study: a grid of regimes, and steps to a better recipe.

Their points are fixed here, and every one is reported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from theano_sysid.families.rnn.finish import FREE_RUN_STEPS
from theano_sysid.families.rnn.settings import RnnSettings

from .jobs import Job, Runner
from .methods import Variant, run_floor, run_linear, run_plain_linear
from .paper import FLOOR, PAPER_METHODS, PLAIN_LINEAR, RNN, SYSTEM_NAMES
from .results import Grid
from .study import PAPER_FORMS, gather, interleaved, limited, network_jobs, repeated
from .systems import SYSTEMS, Records


def _budget(state: int, batch: int, updates: int) -> RnnSettings:
    """The schedule and the pretraining keep their shares of the study's."""
    return RnnSettings(
        state, batch, updates=updates, k=updates / 15, validate_every=max(updates // 20, 1),
        pretrain_updates=updates // 3,
    )  # fmt: skip


BUDGETS = {"small": _budget(16, 8, 2000), "medium": _budget(16, 32, 10_000)}
RATES = (3e-4, 3e-3)
# The share of the study's training records is one over this.
DATA_DIVISORS = (16, 4)
DRIVES = (0.3, 1.0, 3.0)
REGIME_SEEDS, RECIPE_SEEDS = 4, 3


class Step(NamedTuple):
    settings: RnnSettings
    variant: Variant


def recipe(base: RnnSettings) -> dict[str, Step]:
    """From the paper's recipe on. Each step keeps those before it."""
    smaller = replace(base, state=max(base.state // 2, 1))
    faster = replace(smaller, rate=10 * base.rate)
    longer = replace(faster, window=4 * base.window, batch=max(base.batch // 4, 1))
    falling = Variant(falling_rate=True)
    finish = falling._replace(finish=8)
    return {
        "The paper's recipe": Step(base, Variant()),
        "Half the states": Step(smaller, Variant()),
        "Ten times the rate": Step(faster, Variant()),
        "A rate that falls along a cosine": Step(faster, falling),
        "Windows four times as long, and a quarter as many": Step(longer, falling),
        "Eight steps of Levenberg–Marquardt at the end": Step(longer, finish),
        f"Before those, {FREE_RUN_STEPS * finish.finish} on the free run, without feedback": Step(
            longer, finish._replace(free_run_first=True)
        ),
    }


def run_regimes(runner: Runner, quick: bool) -> Grid:
    """The paper's methods, and N4SID–EM without its refit, in every regime."""
    seeds, budgets = (3, {"tiny": _budget(4, 8, 40)}) if quick else (REGIME_SEEDS, BUDGETS)
    divisors, drives = (DATA_DIVISORS[:1], DRIVES[:1]) if quick else (DATA_DIVISORS, DRIVES)
    plans: dict[tuple[str, str], list[Job]] = {}
    for budget, rate, divisor, drive in product(budgets, RATES, divisors, drives):
        point = f"budget={budget} rate={rate:g} data=1/{divisor} drive={drive:g}"
        settings = replace(budgets[budget], rate=rate)
        for system, seed in product(SYSTEM_NAMES, range(seeds)):
            records = _driven(system, drive, seed)
            records = limited(records, len(records.train.u) // divisor)
            plans.setdefault((point, system), []).extend(
                [Job(run, records, (seed,)) for run in (run_linear, run_plain_linear)]
                + network_jobs(records, settings, seed, PAPER_FORMS, runner.backend)
            )
    used = {
        f"budget {name}": f"{each.updates} updates, batch {each.batch}, state {each.state}"
        for name, each in budgets.items()
    }
    return _run(plans, [*PAPER_METHODS, PLAIN_LINEAR], {"seeds": seeds, **used}, runner)


def run_recipe(base: RnnSettings, most_records: int, runner: Runner) -> Grid:
    """The network without pretraining after each step, beside the noise floor."""
    plans: dict[tuple[str, str], list[Job]] = {}
    for point, (settings, variant) in recipe(base).items():
        for system, seed in product(SYSTEM_NAMES, range(RECIPE_SEEDS)):
            records = limited(repeated(SYSTEMS[system], seed), most_records)
            plans.setdefault((point, system), []).extend(
                [
                    Job(run_floor, records, (seed,)),
                    *network_jobs(records, settings, seed, ["none"], runner.backend, variant),
                ]
            )
    return _run(plans, [RNN, FLOOR], {"seeds": RECIPE_SEEDS}, runner)


def _driven(system: str, drive: float, seed: int) -> Records:
    """With the input so many times as strong. Whitening would undo that on the linear plant."""
    experiment = SYSTEMS[system]
    return repeated(
        experiment if system == "linear_msd" else replace(experiment, drive=drive), seed
    )


def _run(
    plans: Mapping[tuple[str, str], list[Job]], methods: Sequence[str],
    settings: dict[str, object], runner: Runner,
) -> Grid:  # fmt: skip
    done, provenance = runner.run(interleaved(plans.values()), settings)
    points = list(dict.fromkeys(point for point, _ in plans))

    def losses(point: str, system: str) -> list[list[np.ndarray]]:
        by_method = gather(plans[point, system], done)
        return [[run.losses for run in by_method[method]] for method in methods]

    labels = {"point": points, "system": list(SYSTEM_NAMES), "method": list(methods)}
    table = [[losses(point, system) for system in SYSTEM_NAMES] for point in points]
    return Grid(labels, np.array(table), provenance)
