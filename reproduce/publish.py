"""Draw every table and figure, and the report, from the HDF5 results in a folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .control.publish import publish_control
from .explanation import recipe_rows, regime_rows
from .figures.diagrams import DIAGRAMS
from .figures.regimes import regimes_figure
from .figures.style import save_figure
from .figures.sweep import sweep_figure
from .figures.system import system_figure
from .paper import AUTO, LOSSES, SYSTEM_NAMES
from .report import MARKER, Evidence, report
from .results import Extra, Grid, Provenance, Sheet, SystemResults
from .tables import LossTable, csv_text, summary, write_text

EXTRAS, GRIDS = ("repetitions", "variants", "sweep", AUTO), ("regimes", "recipe")


def check_folder(folder: Path) -> None:
    """Refuse a folder whose README.md is somebody's own."""
    readme = folder / "README.md"
    if readme.exists() and not readme.read_bytes().startswith(MARKER.encode()):
        raise ValueError(f"the report would replace {readme}; give another folder with --out")


def load_study(folder: Path) -> list[SystemResults]:
    """Read the three systems' results, which must come from one run."""
    study = [SystemResults.load(folder / f"{name}.h5") for name in SYSTEM_NAMES]
    if any(results.provenance != study[0].provenance for results in study):
        raise ValueError(f"the files in {folder} come from different runs; run `make reproduce`")
    return study


def evidence(folder: Path) -> Evidence:
    """The study, and whatever else in the folder belongs with it."""
    study = load_study(folder)
    found = {name: Extra.load(path) for name in EXTRAS if (path := folder / f"{name}.h5").exists()}
    extras = {n: e for n, e in found.items() if all(map(e.is_on_the_records_of, study))}
    for name in extras.keys() & {"repetitions", "variants"}:
        if _training(extras[name].provenance) != _training(study[0].provenance):
            del extras[name]
    sheet: Sheet = {results.system: dict(results.methods) for results in study}
    for name in extras.keys() - {"sweep"}:
        for system, methods in extras[name].sheets["defaults"].items():
            for method, scores in methods.items():
                known = sheet[system].get(method, scores)
                sheet[system][method] = max(scores, known, key=lambda each: len(each.seeds))
    grids = {name: Grid.load(path) for name in GRIDS if (path := folder / f"{name}.h5").exists()}
    return Evidence(study, sheet, extras, grids, [name for name in found if name not in extras])


def _training(provenance: Provenance) -> dict[str, object]:
    return {name: value for name, value in provenance.settings.items() if name != "seeds"}


def publish(folder: Path) -> None:
    """Write Tables 1 to 3, Figures 1 to 12, what goes beyond the paper, and README.md."""
    study, sheet, extras, grids, _ = found = evidence(folder)
    tables = [
        LossTable(each.system, each.title, sheet[each.system], each.noise_floor, n)
        for n, each in enumerate(study, 1)
    ]
    for n, table in enumerate(tables, 1):
        table.save(folder / f"table_{n}")
    diagrams = {}
    for n, (draw, caption) in enumerate(DIAGRAMS, 1):
        save_figure(draw, folder / f"figure_{n:02}")
        diagrams[f"figure_{n:02}"] = caption
    figures = _system_figures(folder, study)
    if "sweep" in extras:
        publish_sweep(folder, extras["sweep"])
    if "regimes" in grids:
        save_figure(regimes_figure, folder / "regimes", grids["regimes"])
        write_text(folder / "regimes.csv", csv_text(regime_rows(grids["regimes"])))
    if "recipe" in grids:
        write_text(folder / "recipe.csv", csv_text(recipe_rows(grids["recipe"])))
    text = report(found, tables, figures, diagrams, publish_control(folder))
    write_text(folder / "README.md", text)


def publish_sweep(folder: Path, sweep: Extra) -> None:
    """Write a sweep's figure, and its losses as CSV."""
    save_figure(sweep_figure, folder / "sweep", sweep.sheets)
    write_text(folder / "sweep.csv", csv_text(_sweep_rows(sweep)))


def _system_figures(folder: Path, study: Sequence[SystemResults]) -> list[str]:
    names = [f"figure_{len(DIAGRAMS) + n:02}" for n in range(1, len(study) + 1)]
    for name, results in zip(names, study, strict=True):
        save_figure(system_figure, folder / name, results)
    return names


def _sweep_rows(sweep: Extra) -> Iterator[list[object]]:
    yield ["settings", "system", "method", "loss", "median", "min", "max", "runs", "diverged"]
    for label, sheet in sweep.sheets.items():
        for system, methods in sheet.items():
            for method, scores in methods.items():
                yield from (
                    [label, system, method, loss, *summary(scores, loss)] for loss in LOSSES
                )
