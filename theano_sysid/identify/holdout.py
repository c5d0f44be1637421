"""Which part of the training data judges the models, and how."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..training.objective import Rhythm
from ..training.windows import Trial

FOLDS = 5
LEAST_SAMPLES = 30
_MOST_JUDGED = 50_000


class Stretch(NamedTuple):
    """Consecutive samples. The first `lead` set the state; the rest are held out."""

    u: np.ndarray
    y: np.ndarray
    lead: int


class Holdout(NamedTuple):
    train: Dataset
    held: list[Stretch]


def measured_part(data: Dataset) -> Dataset:
    """Each record up to its last measurement: what follows can neither teach nor judge."""
    measured = [~np.isnan(y).all(axis=1) for y in data.y]
    if all(rows[-1] for rows in measured):
        return data
    ends = {i: len(rows) - rows[::-1].argmax() for i, rows in enumerate(measured) if rows.any()}
    u, y = ([signal[i][:end] for i, end in ends.items()] for signal in (data.u, data.y))
    return data.with_records(u, y)


def longest_record(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    return max(zip(data.u, data.y, strict=True), key=lambda record: len(record[1]))


def warm_up(length: int) -> int:
    """How many measurements set the state, in a record of this length."""
    return int(np.clip(length // 16, min(4, length // 2), 100))


def split(data: Dataset, fold: int = FOLDS - 1) -> Holdout:
    """Hold out a fifth: of the experiments if there are many, else of each; the last by default."""
    records = list(zip(data.u, data.y, strict=True))
    longest = max(len(y) for _, y in records)
    if longest < LEAST_SAMPLES // 3 or data.samples < LEAST_SAMPLES:
        raise ValueError(
            f"{data.samples} samples, {longest} in the longest experiment, are too few: a fit "
            f"needs at least {LEAST_SAMPLES} samples, and {LEAST_SAMPLES // 3} in one experiment"
        )
    train, held = [], []
    many = longest * 2 * FOLDS <= data.samples
    ranks = np.argsort(np.argsort([-len(y) for _, y in records], kind="stable"))
    for rank, (u, y) in zip(ranks, records, strict=True):
        lead = warm_up(len(y))
        if many and rank % FOLDS == fold:
            held.append(Stretch(u, y, lead))
        elif many or len(y) < min(longest, LEAST_SAMPLES):
            train.append((u, y))
        else:
            size = min(len(y) // FOLDS, _MOST_JUDGED)
            start = lead + (len(y) - size - lead) * fold // (FOLDS - 1)
            end = start + size
            held.append(Stretch(u[start - lead : end], y[start - lead : end], lead))
            train += [(u[part], y[part]) for part in (slice(start), slice(end, None))]
    kept = [record for record in train if len(record[1]) > 1]
    enough = np.cumsum([0, *(len(stretch.y) for stretch in held[:-1])]) < 2 * _MOST_JUDGED
    held = [stretch for stretch, needed in zip(held, enough, strict=True) if needed]
    return Holdout(data.with_records(*map(list, zip(*kept, strict=True))), held)


def trial(held: Sequence[Stretch], horizon: int | None) -> Trial:
    """A free run over each stretch, or forecasts of `horizon` steps that cover it between them."""
    steps = max(len(stretch.y) for stretch in held)
    rhythm = Rhythm.of_forecasts(horizon)
    shifts = range(0, min(sum(rhythm), steps), rhythm.free)
    runs = [(stretch, shift) for stretch in held for shift in shifts]
    u = np.zeros((len(runs), steps, held[0].u.shape[1]))
    fed, target = np.full((2, len(runs), steps, held[0].y.shape[1]), np.nan)
    for i, ((inputs, y, lead), shift) in enumerate(runs):
        free = rhythm.is_free(np.arange(len(y))[:, None] - lead - shift)
        rows = i, slice(len(y))
        u[rows], fed[rows] = inputs, np.where(free, np.nan, y)
        target[rows] = np.where(free, y, np.nan)
    return Trial(u, fed, target)
