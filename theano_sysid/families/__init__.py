"""The model families. Each proposes starts and priors, and says how it is best trained."""

from .family import Family
from .linear import LinearFamily
from .residual import ResidualFamily
from .rnn.family import RnnFamily

# The simplest first: each may start from what those before it found.
FAMILIES: dict[str, type[Family]] = {
    family.method: family for family in (LinearFamily, ResidualFamily, RnnFamily)
}
