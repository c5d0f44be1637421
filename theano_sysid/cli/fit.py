"""theano-sysid fit"""

import signal
import sys
import warnings
from argparse import Namespace

from .files import BINARY_TABLES, TEXT_TABLES, check_output, read_files


def run(options: Namespace) -> None:
    sources = [*options.files, *(options.validation or ()), *(options.equations or ())[:1]]
    check_output(options.out, sources, "an .h5 model", TEXT_TABLES + BINARY_TABLES)
    data, validation = read_files(options).data, None
    if options.validation:
        others = {"files": options.validation, "preferred_dt": data.dt}
        validation = read_files(Namespace(**vars(options) | others)).data
    delay = options.delay[0] if len(options.delay or ()) == 1 else options.delay
    # Imported after reading, so that a mistake is reported without the wait.
    from ..identify import PoorFitWarning, fit
    from .equations import read_equations

    method = read_equations(*options.equations) if options.equations else options.method
    progress = sys.stderr.isatty() and not options.quiet
    if not options.quiet:
        warnings.simplefilter("ignore", PoorFitWarning)  # The summary says it.
    model = fit(
        data, method, options.order, options.seed, residual=options.residual,
        horizon=options.horizon, validation=validation, at_rest=options.at_rest, delay=delay,
        feedthrough=options.feedthrough, stable=options.stable, time_limit=options.time_limit,
        device=options.device, progress=progress,
    )  # fmt: skip
    # A late Ctrl-C must not cost the finished model.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        model.save(options.out)
    finally:
        signal.signal(signal.SIGINT, handler)
    if options.quiet:
        for note in model.summary.notes:
            warnings.warn(note, stacklevel=1)
        return
    if not (progress and sys.stdout.isatty()):  # There, fit has shown it.
        print(model.summary)
    print(f"Saved {options.out}")
