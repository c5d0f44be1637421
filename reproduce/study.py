"""Plan the jobs of the study, a sweep or the automatic fits, and gather their outcomes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from theano_sysid.families.rnn.settings import RnnSettings, Run

from .fingerprint import STUDY_LAYERS
from .jobs import Job, Runner
from .methods import Outcome, Variant, Whitened, run_auto, run_floor, run_linear, run_rnns
from .paper import FLOOR, GRU, LSTM, SYSTEM_NAMES
from .results import Extra, MethodResults, Provenance, Scores, Sheet, SystemResults
from .settings import StudySettings
from .systems import SYSTEMS, Experiment, Records, Split, load_records, save_records

PAPER_FORMS = ("none", "literal")
_PAPERS_OWN = Variant()


@dataclass(frozen=True)
class Problem:
    """A system's records, with the names that tables and figures give to it and its channels.

    `records` are the first repetition's. With an `experiment`, each further one has its own.
    """

    name: str
    title: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    records: Records
    experiment: Experiment | None = None

    def repetition(self, seed: int, most: int) -> Records:
        """Its records, with at most so many for training."""
        own = seed and self.experiment
        return limited(repeated(own, seed) if own else self.records, most)

    @property
    def test_mean_square(self) -> float:
        """Tells results from different records apart, yet is blind to rounding."""
        return float(np.mean(self.records.test.y**2))


@cache
def repeated(experiment: Experiment, seed: int) -> Records:
    """The records of one repetition. No two systems or repetitions share a seed."""
    return replace(experiment, seed=experiment.seed + 1000 * seed).run()


def limited(records: Records, most: int) -> Records:
    return records._replace(train=Split(*(array[:most] for array in records.train)))


def write_problems(folder: Path) -> list[Problem]:
    """Simulate the paper's systems into ``folder/<system>.h5``, and return what the files hold."""
    folder.mkdir(parents=True, exist_ok=True)
    problems = []
    for name in SYSTEM_NAMES:
        experiment, path = SYSTEMS[name], folder / f"{name}.h5"
        save_records(path, experiment.run(), experiment.describe())
        plant = experiment.plant
        names = name, experiment.title, plant.inputs, plant.outputs
        problems.append(Problem(*names, load_records(path), experiment))
    return problems


def run_study(
    problems: Sequence[Problem], settings: StudySettings, runner: Runner, variant_seeds: int = 1
) -> list[SystemResults]:
    """Fit the paper's methods to every repetition, and its variants to the first few."""
    plans = [
        _plan(problem, settings, runner.backend, with_floor=True)
        + _variant_plan(problem, settings, runner.backend, min(variant_seeds, settings.seeds))
        for problem in problems
    ]
    done, provenance = runner.run(interleaved(plans), settings.flat())
    return [
        _system_results(problem, settings, gather(plan, done), provenance)
        for problem, plan in zip(problems, plans, strict=True)
    ]


def run_sweep(
    problems: Sequence[Problem], base: StudySettings, axes: Sequence[str], runner: Runner
) -> Extra:
    """Fit the paper's three methods at every combination of the `axes`, such as ``state=8,16``."""
    plans = {
        (label, problem.name): _plan(problem, point, runner.backend)
        for label, point in base.grid(axes).items()
        for problem in problems
    }
    return _run_extra(problems, plans, base.flat() | dict(a.split("=") for a in axes), runner)


def run_repetitions(problem: Problem, settings: StudySettings, runner: Runner) -> Extra:
    """The paper's three methods on one system, for more repetitions than the study has time for."""
    plans = {("defaults", problem.name): _plan(problem, settings, runner.backend)}
    return _run_extra([problem], plans, settings.flat(), runner)


def run_variants(problems: Sequence[Problem], settings: StudySettings, runner: Runner) -> Extra:
    """The networks that are not the paper's, for more repetitions than the study has time for."""
    plans = {
        ("defaults", problem.name): _variant_plan(problem, settings, runner.backend, settings.seeds)
        for problem in problems
    }
    return _run_extra(problems, plans, settings.flat(), runner)


def run_automatic(problems: Sequence[Problem], settings: StudySettings, runner: Runner) -> Extra:
    """Let ``fit(method="auto")`` choose a model for every system."""
    layers = (*STUDY_LAYERS, "model", "identify")
    plans = {
        ("defaults", problem.name): [
            Job(run_auto, problem.repetition(seed, settings.records), (seed,), layers=layers)
            for seed in range(settings.seeds)
        ]
        for problem in problems
    }
    used = {"seeds": settings.seeds, "records": settings.records}
    # One fit at a time, because each uses all cores itself.
    return _run_extra(problems, plans, used, replace(runner, backend="cpu", workers=1))


def network_jobs(
    records: Records, settings: RnnSettings, seed: int, forms: Iterable[Any], backend: str,
    variant: Variant = _PAPERS_OWN,
) -> list[Job]:  # fmt: skip
    """A network for each form of pretraining. A GPU trains them side by side, in one job."""
    runs = [Run(seed, form) for form in forms]
    groups = [runs] if backend == "cuda" else [[run] for run in runs]
    return [Job(run_rnns, records, (settings, each, backend, variant), backend) for each in groups]


def _plan(
    problem: Problem, settings: StudySettings, backend: str, with_floor: bool = False
) -> list[Job]:
    jobs = []
    for seed in range(settings.seeds):
        records = problem.repetition(seed, settings.records)
        if problem.experiment or not seed:
            jobs += [Job(run_linear, records, (seed,))]
            jobs += [Job(run_floor, records, (seed,))] * with_floor
        jobs += network_jobs(records, settings.rnn, seed, PAPER_FORMS, backend)
    return jobs


def _variant_plan(problem: Problem, settings: StudySettings, backend: str, seeds: int) -> list[Job]:
    """Causal pretraining, a GRU and an LSTM."""
    jobs = []
    for seed in range(seeds):
        records = problem.repetition(seed, settings.records)
        jobs += network_jobs(records, settings.rnn, seed, ["causal"], backend)
        for cell in GRU, LSTM:
            jobs += network_jobs(records, settings.rnn, seed, ["none"], backend, Variant(cell))
    return jobs


def interleaved(plans: Iterable[list[Job]]) -> list[Job]:
    """Take from each plan in turn, so that the first jobs foretell how long the rest take."""
    return [job for turn in zip_longest(*plans) for job in turn if job]


def _run_extra(
    problems: Sequence[Problem],
    plans: Mapping[tuple[str, str], list[Job]],
    settings: dict[str, Any],
    runner: Runner,
) -> Extra:
    done, provenance = runner.run(interleaved(plans.values()), settings)
    sheets: dict[str, Sheet] = {}
    for (label, system), plan in plans.items():
        scores = {method: _scores(runs) for method, runs in gather(plan, done).items()}
        sheets.setdefault(label, {})[system] = scores
    return Extra(sheets, {p.name: p.test_mean_square for p in problems}, provenance)


def gather(plan: list[Job], done: Mapping[str, list[Outcome]]) -> dict[str, list[Outcome]]:
    """Sort a plan's outcomes by method, in the order of the plan and not of their finishing."""
    by_method = defaultdict(list)
    for job in plan:
        for outcome in done[job.key]:
            by_method[outcome.method].append(outcome)
    return by_method


def _scores(runs: list[Outcome]) -> Scores:
    filtering, inference, total = np.transpose([run.losses for run in runs])
    return Scores(
        seeds=np.array([run.seed for run in runs]),
        filtering_loss=filtering,
        inference_loss=inference,
        total_loss=total,
        diverged=np.array([run.diverged for run in runs]) | np.isinf(total),
        models=[run.model for run in runs],
    )


def method_results(runs: list[Outcome]) -> MethodResults:
    """One method's scores, and the details of its first run, whose records the figures show."""
    first = runs[0]
    return MethodResults(
        **vars(_scores(runs)),
        shown_seed=first.seed,
        loss_by_sample=first.loss_by_sample,
        example_prediction=first.example_prediction,
        weights=first.weights,
        curves={
            name: curve if name == "updates" else np.stack([run.curves[name] for run in runs])
            for name, curve in first.curves.items()
        },
    )


def _system_results(
    problem: Problem, settings: StudySettings, by_method: dict[str, list[Outcome]],
    provenance: Provenance,
) -> SystemResults:  # fmt: skip
    w, validation = (
        Whitened(problem.repetition(0, settings.records)).whitening,
        problem.records.validation,
    )
    floors = [run.losses for run in by_method.pop(FLOOR)]
    return SystemResults(
        system=problem.name,
        title=problem.title,
        inputs=list(problem.inputs),
        outputs=list(problem.outputs),
        dt=problem.records.dt,
        test_mean_square=problem.test_mean_square,
        noise_floor=np.median(floors, axis=0),
        whitening=np.block([[w.u_mean, w.y_mean], [w.u_scale, w.y_scale]]),
        example_u=validation.u[0].astype(np.float32),
        example_y=validation.y[0].astype(np.float32),
        methods={method: method_results(runs) for method, runs in by_method.items()},
        provenance=provenance,
    )
