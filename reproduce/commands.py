"""The commands that compute: each runs its jobs, saves their results and redraws."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from theano_sysid.compiler.backends import require

from .control.experiment import run_control
from .control.publish import publish_control
from .grids import run_recipe, run_regimes
from .jobs import Runner
from .paper import ARM, AUTO, SYSTEM_NAMES
from .publish import load_study, publish, publish_sweep
from .settings import ARM_SEEDS, BEYOND_THE_PAPER, EXTRA_STATES, StudySettings
from .study import (
    Problem,
    run_automatic,
    run_repetitions,
    run_study,
    run_sweep,
    run_variants,
    write_problems,
)


def compute(options: argparse.Namespace, settings: StudySettings) -> None:
    """Run any command of the command line but ``figures`` and ``inspect``."""
    command, out = options.command, options.out
    runner = _runner(options)
    if command == "control":
        run_control(out, options.data or out / "data", settings, runner, options.quick)
        (publish if _has_study(out) else publish_control)(out)
        print((out / "control.csv").read_text(encoding="utf-8"), end="")
        return
    if command in BEYOND_THE_PAPER:
        load_study(out)  # They add to its report, so say now if it is missing.
    problems = write_problems(options.data or out / "data")
    if command == "data":
        return
    out.mkdir(parents=True, exist_ok=True)
    if command == "study":
        for results in run_study(problems, settings, runner):
            results.save(out / f"{results.system}.h5")
    if command in ("repeat", "extras"):
        (arm,) = (problem for problem in problems if problem.name == ARM)
        many = replace(settings, seeds=settings.seeds + 1 if options.quick else ARM_SEEDS)
        run_repetitions(arm, many, runner).save(out / "repetitions.h5")
    if command in ("variants", "extras"):
        run_variants(problems, settings, runner).save(out / "variants.h5")
    if command in ("regimes", "extras"):
        run_regimes(runner, options.quick).save(out / "regimes.h5")
    if command in ("recipe", "extras"):
        run_recipe(settings.rnn, settings.records, runner).save(out / "recipe.h5")
    if command in ("sweep", "extras"):
        states = ",".join(map(str, sorted({*EXTRA_STATES, settings.rnn.state})))
        _sweep(problems, settings, options.over or [f"state={states}"], runner, out)
    if command in ("auto", "extras"):
        run_automatic(problems, settings, runner).save(out / f"{AUTO}.h5")
    if _has_study(out):
        publish(out)


def _has_study(out: Path) -> bool:
    """A sweep or the cart-pole may stand alone, with no study to report on."""
    return any((out / f"{name}.h5").exists() for name in SYSTEM_NAMES)


def _sweep(
    problems: Sequence[Problem], base: StudySettings, axes: Sequence[str], runner: Runner, out: Path
) -> None:
    sweep = run_sweep(problems, base, axes, runner)
    sweep.save(out / "sweep.h5")
    publish_sweep(out, sweep)
    print(f"The sweep is in {out / 'sweep.png'} and {out / 'sweep.csv'}")


def _runner(options: argparse.Namespace) -> Runner:
    backend = "aesara" if options.backend == "aesara" else options.device
    if options.scheduler is None:  # On a cluster, the cards are the workers'.
        require(backend)
    return Runner(options.jobs or options.out / "jobs", backend, options.workers, options.scheduler)
