"""theano-sysid evaluate"""

import os
import warnings
from argparse import Namespace

from ..model.model import load
from ..report.evaluation import Evaluation
from ..report.tables import aligned, score_table
from .files import BINARY_TABLES, HDF5, TEXT_TABLES, check_output, read_files


def run(options: Namespace) -> None:
    if options.report is not None:
        unfit = TEXT_TABLES + BINARY_TABLES + HDF5
        check_output(options.report, [options.model, *options.files], "an .html page", unfit)
    model = load(options.model)
    log = read_files(options, model)
    evaluation = Evaluation(model, log.data, options.init, options.horizon, log.dates)
    print(evaluation.protocol, aligned(score_table(evaluation)), sep="\n\n")
    for verdict in evaluation.verdicts:
        warnings.warn(verdict, stacklevel=1)
    if options.report is not None:
        from ..report.page import write_report  # Matplotlib is slow to import.

        name, first, *others = map(os.path.basename, [options.model, *options.files])
        title = f"{name} on {first}" + f" and {len(others)} more" * bool(others)
        write_report(evaluation, options.report, title)
        print(f"\nSaved {options.report}")
