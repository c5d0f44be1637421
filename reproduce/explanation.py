"""What the grid of regimes and the steps of the recipe show, as numbers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .claims import CLAIMS, HOLDS, Claim
from .paper import FLOOR, LINEAR, LOSSES, PAPER_LOSSES, PLAIN_LINEAR, RNN
from .results import Grid, Sheet

BASELINES = {"refitted": LINEAR, "plain": PLAIN_LINEAR}


class Cell(NamedTuple):
    """A regime, with one of `BASELINES` in the place of N4SID–EM."""

    point: str
    baseline: str
    sheet: Sheet

    @property
    def factors(self) -> dict[str, str]:
        return dict(part.split("=") for part in self.point.split()) | {"baseline": self.baseline}

    def distance(self, system: str) -> float:
        """The typical factor between its nine median losses and those of the paper's table."""
        paper, ours = PAPER_LOSSES[system], self.sheet[system]
        medians = [[np.median(ours[method].loss(loss)) for loss in LOSSES] for method in paper]
        logs = np.log(np.divide(medians, list(paper.values())))
        return float(np.exp(np.sqrt(np.mean(logs**2))))


def cells(grid: Grid) -> list[Cell]:
    return [
        Cell(point, baseline, {s: m | {LINEAR: m[method]} for s, m in grid.sheet(point).items()})
        for point in grid.labels["point"]
        for baseline, method in BASELINES.items()
    ]


def where_it_holds(claim: Claim, grid: Grid) -> str:
    """In how many cells, and what all of those have in common."""
    every = cells(grid)
    holding = [cell.factors.items() for cell in every if claim.verdict(cell.sheet) == HOLDS]
    if not holding:
        return f"It holds in none of {len(every)} regimes."
    shared = [f"`{k}={v}`" for k, v in holding[0] if all((k, v) in each for each in holding)]
    common = f", all with {' and '.join(shared)}" if shared else ""
    return f"It holds in {len(holding)} of {len(every)} regimes{common}."


def nearest(grid: Grid, system: str) -> Cell:
    return min(cells(grid), key=lambda cell: cell.distance(system))


def regime_rows(grid: Grid) -> Iterator[list[object]]:
    """A row for each cell and system."""
    every, methods = cells(grid), list(next(iter(PAPER_LOSSES.values())))
    yield [
        *every[0].factors, "system", *(f"{m}_{loss}" for m in methods for loss in LOSSES),
        "factor_from_paper", *(f"claim_{n}" for n in range(1, len(CLAIMS) + 1)),
    ]  # fmt: skip
    for cell in every:
        verdicts = [claim.verdict(cell.sheet) for claim in CLAIMS]
        for system, scores in cell.sheet.items():
            losses = [f"{np.median(scores[m].loss(loss)):.4g}" for m in methods for loss in LOSSES]
            yield [
                *cell.factors.values(),
                system,
                *losses,
                f"{cell.distance(system):.3g}",
                *verdicts,
            ]


def over_the_floor(grid: Grid, point: str) -> dict[str, np.ndarray]:
    """For each system, each repetition's total loss over its noise floor."""
    return {s: m[RNN].total_loss / m[FLOOR].total_loss for s, m in grid.sheet(point).items()}


def recipe_rows(grid: Grid) -> Iterator[list[object]]:
    yield ["step", "system", "median_over_noise_floor", "min", "max"]
    for point in grid.labels["point"]:
        for system, ratios in over_the_floor(grid, point).items():
            yield [point, system, *(f"{f(ratios):.4g}" for f in (np.median, np.min, np.max))]
