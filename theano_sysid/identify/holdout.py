"""Which part of the training data judges the models, and how."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..training.objective import Rhythm
from ..training.windows import Trial

# The last fifth first: it is the nearest to new data.
_FOLD_ORDER = 4, 2, 0, 3, 1
_FOLDS = len(_FOLD_ORDER)
_LEAST_SAMPLES, _LEAST_LENGTH = 30, 10
_LONGEST_WARM_UP = 100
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


def typical_length(data: Dataset) -> int:
    """The mean, over samples, of the length of the record that holds them."""
    lengths = np.array([len(y) for y in data.y])
    return int(lengths @ lengths / lengths.sum())


def warm_up(length: int) -> int:
    """How many measurements set the state, in a record of this length."""
    return int(np.clip(length // 16, min(4, length // 2), _LONGEST_WARM_UP))


def holdouts(data: Dataset, most: int) -> list[Holdout]:
    """Up to `most` splits that leave something to learn and something to judge by, the best first.

    There is none if all that happens, such as a single step, happens within one fifth.
    """
    longest = max(map(len, data.y))
    if longest < _LEAST_LENGTH or data.samples < _LEAST_SAMPLES:
        raise ValueError(
            f"{data.samples} samples, {longest} in the longest experiment, are too few: a fit "
            f"needs at least {_LEAST_SAMPLES} samples, and {_LEAST_LENGTH} in one experiment"
        )
    moved, _ = _activity(data.u, data.y)
    complete, partial = list[Holdout](), list[Holdout]()
    for fold in _FOLD_ORDER:
        train, held = holdout = _split(data, fold)
        taught_inputs, taught_outputs = _activity(train.u, train.y)
        inputs, outputs = _activity(
            [s.u[s.lead - 1 :] for s in held], [s.y[s.lead :] for s in held]
        )
        teaches = (taught_inputs == moved).all() and taught_outputs.all()
        if teaches and outputs.any() and (inputs.any() or not moved.any()):
            (complete if outputs.all() else partial).append(holdout)
        if len(complete) == most:
            break
    return (complete + partial)[:most]


def in_sample(data: Dataset) -> Holdout:
    """No split: the training records judge too."""
    least = _least_judged(max(map(len, data.y)))
    records = [(u, y) for u, y in zip(data.u, data.y, strict=True) if len(y) >= least]
    held = []
    for u, y in records:
        held.append(Stretch(u, y, warm_up(len(y))))
        # An early step would vanish in the samples that set the state, so it is judged apart too.
        step = int(np.argmax((u != u[0]).any(axis=1)))
        if 2 <= step < min(len(y) // 3, _LONGEST_WARM_UP):
            held.append(Stretch(u[: 3 * step], y[: 3 * step], step))
    return Holdout(data, _enough(held))


def _activity(u: Sequence[np.ndarray], y: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Which inputs change within some record, and which outputs are measured."""
    moved = np.any([np.ptp(inputs, axis=0) > 0 for inputs in u], axis=0)
    return moved, np.any([~np.isnan(outputs).all(axis=0) for outputs in y], axis=0)


def _split(data: Dataset, fold: int) -> Holdout:
    """Hold out a fifth: of the experiments if there are many, else of each."""
    longest = max(map(len, data.y))
    records, least, held = list(zip(data.u, data.y, strict=True)), _least_judged(longest), []
    judging = [(u, y) for u, y in records if len(y) >= least]
    train = [(u, y) for u, y in records if len(y) < least]
    many = sum(len(y) for _, y in judging) >= 2 * _FOLDS * longest
    ranks = np.argsort(np.argsort([-len(y) for _, y in judging], kind="stable"))
    for rank, (u, y) in zip(ranks, judging, strict=True):
        lead = warm_up(len(y))
        if many and rank % _FOLDS == fold:
            held.append(Stretch(u, y, lead))
        elif many or len(y) < min(longest, _LEAST_SAMPLES):
            train.append((u, y))
        else:
            size = min(len(y) // _FOLDS, _MOST_JUDGED)
            start = lead + (len(y) - size - lead) * fold // (_FOLDS - 1)
            end = start + size
            held.append(Stretch(u[start - lead : end], y[start - lead : end], lead))
            train += [(u[part], y[part]) for part in (slice(start), slice(end, None))]
    kept = [record for record in train if len(record[1]) > 1]
    return Holdout(data.with_records(*map(list, zip(*kept, strict=True))), _enough(held))


def _least_judged(longest: int) -> int:
    """Shorter records only train: they say little, and held-out runs are padded to one length."""
    return max(_LEAST_LENGTH, longest // 20)


def _enough(held: list[Stretch]) -> list[Stretch]:
    before = np.cumsum([0, *(len(stretch.y) for stretch in held[:-1])])
    return held[: np.count_nonzero(before < 2 * _MOST_JUDGED)]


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
