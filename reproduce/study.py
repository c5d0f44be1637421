"""Plan the jobs of the study, a sweep or the automatic fits, and gather their outcomes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np

from theano_sysid.families.rnn.settings import Run

from .fingerprint import STUDY_LAYERS
from .jobs import Job, Runner
from .methods import RNN_METHODS, Outcome, Whitened, run_auto, run_linear, run_rnns
from .paper import SYSTEM_NAMES
from .results import Extra, MethodResults, Provenance, Scores, Sheet, SystemResults
from .settings import StudySettings
from .systems import SYSTEMS, Records, Split, load_records, save_records


@dataclass(frozen=True)
class Problem:
    """A system's records, with the names that tables and figures give to it and its channels."""

    name: str
    title: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    records: Records

    def limited_to(self, count: int) -> Self:
        """Keep only the first `count` training records."""
        train = Split(*(array[:count] for array in self.records.train))
        return replace(self, records=self.records._replace(train=train))

    @property
    def test_mean_square(self) -> float:
        """Tells results from different records apart, yet is blind to rounding."""
        return float(np.mean(self.records.test.y**2))


def write_problems(folder: Path) -> list[Problem]:
    """Simulate the paper's systems into ``folder/<system>.h5``, and return what the files hold."""
    folder.mkdir(parents=True, exist_ok=True)
    problems = []
    for name in SYSTEM_NAMES:
        experiment, path = SYSTEMS[name], folder / f"{name}.h5"
        save_records(path, experiment.run(), experiment.describe())
        plant = experiment.plant
        problems.append(
            Problem(name, experiment.title, plant.inputs, plant.outputs, load_records(path))
        )
    return problems


def run_study(
    problems: Sequence[Problem], settings: StudySettings, runner: Runner
) -> list[SystemResults]:
    """Fit every method of the paper, and causal pretraining, to every system."""
    problems = [problem.limited_to(settings.records) for problem in problems]
    plans = [_plan(p.records, settings, RNN_METHODS, runner.backend) for p in problems]
    done, provenance = runner.run(_interleaved(plans), settings.flat())
    return [
        _system_results(problem, _gather(plan, done), provenance)
        for problem, plan in zip(problems, plans, strict=True)
    ]


def run_sweep(
    problems: Sequence[Problem], base: StudySettings, axes: Sequence[str], runner: Runner
) -> Extra:
    """Fit the paper's three methods at every combination of the `axes`, such as ``state=8,16``."""
    plans = {
        (label, problem.name): _plan(
            problem.limited_to(point.records).records, point, ("none", "literal"), runner.backend
        )
        for label, point in base.grid(axes).items()
        for problem in problems
    }
    return _run_extra(problems, plans, base.flat() | dict(a.split("=") for a in axes), runner)


def run_automatic(problems: Sequence[Problem], settings: StudySettings, runner: Runner) -> Extra:
    """Let ``fit(method="auto")`` choose a model for every system."""
    layers = (*STUDY_LAYERS, "model", "identify")
    plans = {
        ("defaults", problem.name): [
            Job(run_auto, problem.limited_to(settings.records).records, (seed,), layers=layers)
            for seed in range(settings.seeds)
        ]
        for problem in problems
    }
    used = {"seeds": settings.seeds, "records": settings.records}
    # One fit at a time, because each uses all cores itself.
    return _run_extra(problems, plans, used, replace(runner, backend="cpu", workers=1))


def _plan(
    records: Records, settings: StudySettings, pretrainings: Iterable[Any], backend: str
) -> list[Job]:
    runs = [Run(seed, kind) for seed in range(settings.seeds) for kind in pretrainings]
    # A GPU trains all runs side by side; on a CPU each is a job of its own.
    groups = [runs] if backend == "cuda" else [[run] for run in runs]
    rnns = [Job(run_rnns, records, (settings.rnn, group, backend), backend) for group in groups]
    return [Job(run_linear, records), *rnns]


def _interleaved(plans: Iterable[list[Job]]) -> list[Job]:
    """Take from each plan in turn, so that the first jobs foretell how long the rest take."""
    return [job for turn in zip_longest(*plans) for job in turn if job]


def _run_extra(
    problems: Sequence[Problem],
    plans: Mapping[tuple[str, str], list[Job]],
    settings: dict[str, Any],
    runner: Runner,
) -> Extra:
    done, provenance = runner.run(_interleaved(plans.values()), settings)
    sheets: dict[str, Sheet] = {}
    for (label, system), plan in plans.items():
        scores = {method: _scores(runs) for method, runs in _gather(plan, done).items()}
        sheets.setdefault(label, {})[system] = scores
    return Extra(sheets, {p.name: p.test_mean_square for p in problems}, provenance)


def _gather(plan: list[Job], done: Mapping[str, list[Outcome]]) -> dict[str, list[Outcome]]:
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
    """One method's scores over its seeds, and the details of the median one."""
    scores = _scores(runs)
    # Of two middle seeds, the worse.
    median = runs[np.argsort(scores.total_loss, kind="stable")[len(runs) // 2]]
    return MethodResults(
        **vars(scores),
        median_seed=median.seed,
        loss_by_sample=median.loss_by_sample,
        example_prediction=median.example_prediction,
        weights=median.weights,
        curves={
            name: curve if name == "updates" else np.stack([run.curves[name] for run in runs])
            for name, curve in median.curves.items()
        },
    )


def _system_results(
    problem: Problem, by_method: dict[str, list[Outcome]], provenance: Provenance
) -> SystemResults:
    data, validation = Whitened(problem.records), problem.records.validation
    w = data.whitening
    return SystemResults(
        system=problem.name,
        title=problem.title,
        inputs=list(problem.inputs),
        outputs=list(problem.outputs),
        dt=problem.records.dt,
        test_mean_square=problem.test_mean_square,
        noise_floor=data.losses(data.test.y_clean),
        whitening=np.block([[w.u_mean, w.y_mean], [w.u_scale, w.y_scale]]),
        example_u=validation.u[0].astype(np.float32),
        example_y=validation.y[0].astype(np.float32),
        methods={method: method_results(runs) for method, runs in by_method.items()},
        provenance=provenance,
    )
