"""theano-sysid inspect"""

from argparse import Namespace

from ..model.description import described
from ..model.model import load
from ..report.tables import aligned, model_facts


def run(options: Namespace) -> None:
    model = described(load(options.model))
    print(model.summary, aligned(model_facts(model), numbers=False), sep="\n\n")
