"""theano-sysid inspect"""

from argparse import Namespace

from ..identify.storage import load
from ..report.tables import aligned, model_facts


def run(options: Namespace) -> None:
    model = load(options.model)
    print(model.summary, aligned(model_facts(model), numbers=False), sep="\n\n")
