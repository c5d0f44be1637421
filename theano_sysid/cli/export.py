"""theano-sysid export"""

from argparse import Namespace
from pathlib import Path

from ..control.export import export
from ..model.model import load


def run(options: Namespace) -> None:
    model = load(options.model)
    name = Path(options.model).stem if options.name is None else options.name
    for path in export(model, options.to, options.out, name=name, protect=[options.model]):
        print(f"Saved {path}")
