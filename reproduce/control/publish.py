"""The cart-pole's tables, figures and section of the report, from its HDF5 results."""

from pathlib import Path

from ..figures.style import save_figure
from ..figures.system import system_figure
from ..report import SYSTEM_CAPTION, figure_lines
from ..results import SystemResults
from ..tables import LossTable, csv_text, markdown_table, write_text
from .animation import save_animation
from .figures import LABELS, horizon_figure, swing_up_figure
from .results import BALANCED_SAMPLES, FILE, SAMPLES, SYSTEM, UPRIGHT, ControlResults


def publish_control(folder: Path) -> list[str]:
    """Write the files, and return the paragraphs for the report; none if there are no results."""
    if not (folder / FILE).exists():
        return []
    control, system = (
        ControlResults.load(folder / FILE),
        SystemResults.load(folder / f"{SYSTEM}.h5"),
    )
    title = f"{system.title} (beyond the paper)"
    table = LossTable(SYSTEM, title, system.methods, system.noise_floor, 4)
    table.save(folder / "table_4")
    save_figure(system_figure, folder / "figure_13", system)
    save_figure(horizon_figure, folder / "figure_14", control)
    save_figure(swing_up_figure, folder / "figure_15", control)
    save_animation(folder / "swing_up.gif", control)
    rates = [[m.method, m.succeeded.sum(), len(m.succeeded)] for m in control.methods.values()]
    write_text(folder / "control.csv", csv_text([["method", "successes", "trials"], *rates]))
    return [*_identification(table), *_swing_up(control)]


def _identification(table: LossTable) -> list[str]:
    by_horizon = (
        "An unstable plant leaves any long free run behind, so this is the fairer measure: the "
        "models that control the pole below, each forecasting from all measurements so far."
    )
    return [
        f"## {table.heading}",
        "The paper closes by proposing this plant. Neither speed is measured. The residual "
        "network is the one that controls the pole below. The other networks here keep the "
        "paper's training; those below have that of `fit`.",
        table.markdown(),
        *figure_lines("figure_13", SYSTEM_CAPTION),
        *figure_lines("figure_14", by_horizon),
    ]


def _swing_up(control: ControlResults) -> list[str]:
    rows = [
        [
            LABELS[name],
            m.model,
            f"{m.fit_seconds:.0f} s",
            f"{m.succeeded.sum()} of {len(m.succeeded)}",
        ]
        for name, m in control.methods.items()
    ]
    caption = (
        "Every trial, with the first in black; the force is the first's. To succeed, the angle "
        "must end inside the grey box. A trial stops when the cart crosses a dashed line."
    )
    return [
        "## Swing-up (beyond the paper)",
        "Each model is fitted to the inputs and outputs of the training records alone; none is "
        "gathered under the controller. `MPC` then controls the true plant from "
        f"noisy measurements, starting with the pole hanging. Success is within {UPRIGHT} rad of "
        f"upright for the last {BALANCED_SAMPLES * control.dt:g} s of {SAMPLES * control.dt:g} s, "
        f"with the cart on its track throughout. Its arguments are `{control.controller}`.",
        markdown_table([["Model", "What `fit` gave", "Core time of the fit", "Successes"], *rows]),
        "![The first trial of each controller](swing_up.gif)",
        *figure_lines("figure_15", caption),
    ]
