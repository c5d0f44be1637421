"""Simulated plants, their excitation, and the noisy records that they give.

``generate(name)`` returns the `Records` of one of `SYSTEMS`: ``train``, ``validation`` and
``test``, each with ``u``, ``y`` and ``y_clean`` shaped (records, samples, channels) in physical
units, and ``dt``.

>>> from theano_sysid.reproduce.systems import generate
>>> generate("linear_msd").train.y.shape
(40, 1000, 1)
"""

from .catalogue import SYSTEMS, generate
from .experiment import Experiment, Records, Split
from .plant import Plant
from .storage import load_records, save_records

__all__ = [
    "SYSTEMS",
    "Experiment",
    "Plant",
    "Records",
    "Split",
    "generate",
    "load_records",
    "save_records",
]
