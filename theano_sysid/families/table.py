"""Every family, by the name of its method."""

from .family import Family
from .linear import LinearFamily
from .residual import ResidualFamily
from .rnn.family import RnnFamily

# The simplest first: each may start from what the first found.
FAMILIES: dict[str, type[Family]] = {
    family.method: family for family in (LinearFamily, ResidualFamily, RnnFamily)
}
