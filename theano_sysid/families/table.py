"""Every family, by the name of its method."""

from .family import Family
from .linear import LinearFamily
from .physical.augmented import AugmentedFamily
from .physical.family import PhysicalFamily
from .process.family import ProcessFamily
from .residual.family import ResidualFamily
from .rnn.family import GruFamily, LstmFamily, RnnFamily

# The simplest first: each may start from what the first found.
FAMILIES: dict[str, type[Family]] = {
    family.method: family
    for family in (LinearFamily, ProcessFamily, ResidualFamily, RnnFamily, GruFamily, LstmFamily)
}
# For the user's own equations: alone, and with a network.
WITH_EQUATIONS: tuple[type[Family], ...] = PhysicalFamily, AugmentedFamily
