"""Compare the names of channels, which people spell in many ways."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

_UNIT = re.compile(r"(.*?\S)\s*(?:\[(.*)\]|\((.*)\))")
# Names are alike if they share half of their words, or half of their letters.
_ALIKE = 0.5


def fold(name: str) -> str:
    """A name without the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def split_unit(name: str) -> tuple[str, str]:
    """``"speed [rpm]"`` as ``("speed", "rpm")``; the unit is empty if there is none."""
    match = _UNIT.fullmatch(name)
    return (match[1], (match[2] or match[3] or "").strip()) if match else (name, "")


def words(name: str) -> list[str]:
    """The words and numbers of a name, folded: ``"rig.ValveB2"`` has rig, valve, b and 2."""
    return re.findall(r"[^\W\d_]+|\d+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def channel_order(given: Sequence[str], wanted: Sequence[str], what: str) -> list[int]:
    """Where each wanted channel is among the given ones.

    They are matched by name, however it is spelled. Other names go by position, unless they
    resemble the wanted ones in another order.
    """
    for spell in str, _letters, lambda name: _letters(split_unit(name)[0]):
        have, want = list(map(spell, given)), list(map(spell, wanted))
        if len(set(want)) == len(want) and all(have.count(name) == 1 for name in want):
            return [have.index(name) for name in want]
    if len(given) != len(wanted) or _look_reordered(given, wanted):
        raise ValueError(
            f"{what} are [{', '.join(given)}], but [{', '.join(wanted)}] are expected; "
            "give them those names"
        )
    return list(range(len(wanted)))


def _letters(name: str) -> str:
    return "".join(words(name))


def _look_reordered(given: Sequence[str], wanted: Sequence[str]) -> bool:
    if any(name in given and given.index(name) != at for at, name in enumerate(wanted)):
        return True
    if all(re.fullmatch(rf"[uy]{at + 1}|{at}|column\d+", name) for at, name in enumerate(given)):
        return False  # Nobody chose these names.
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    likeness = np.array([[_likeness(a, b) for b in given] for a in wanted])
    likeness[likeness < _ALIKE] = 0
    return likeness[linear_sum_assignment(likeness, maximize=True)].sum() > likeness.trace() + 1e-9


def _likeness(a: str, b: str) -> float:
    first, second = set(words(a)), set(words(b))
    shared = len(first & second) / max(min(len(first), len(second)), 1)
    return shared + SequenceMatcher(None, _letters(a), _letters(b)).ratio()
