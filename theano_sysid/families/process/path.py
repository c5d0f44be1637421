"""One path of a process model, and the forms that it can take."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

Form = Literal["none", "lag", "two lags", "equal lags", "integrator", "integrator and lag"]


class Path(NamedTuple):
    """In samples and whitened units.

    An integrator's output rises by `gain` in `lag` samples, for each unit of input above `rest`.
    """

    form: Form = "none"
    gain: float = 0.0
    lag: float = 1.0
    lag_2: float = 1.0
    delay: float = 0.0
    rest: float = 0.0

    @property
    def integrates(self) -> bool:
        return self.form.startswith("integrator")

    @property
    def order(self) -> int:
        return {"none": 0, "lag": 1, "integrator": 1}.get(self.form, 2)

    @property
    def free(self) -> set[str]:
        """The parameters of its equations that are fitted."""
        if self.form == "none":
            return set()
        lags = set() if self.integrates else {"lag"}
        lags |= {"lag_2"} if self.form in ("two lags", "integrator and lag") else set()
        return {"gain", "fraction", *lags}

    def values(self) -> dict[str, float]:
        """The parameters of its equations."""
        return self._asdict() | {
            "fraction": self.delay % 1, "leak": not self.integrates, "second": self.order == 2,
            "twin": self.form == "equal lags",
        }  # fmt: skip

    def lengthened(self) -> "Path":
        """With a second lag, which takes over a part of the dead time."""
        if self.order != 1:
            return self
        lag_2 = max(0.8 * self.delay, 0.5)
        if self.integrates:
            return self._replace(form="integrator and lag", lag_2=lag_2, delay=0.2 * self.delay)
        lag_2 = min(lag_2, self.lag / 3)
        return self._replace(form="two lags", lag_2=lag_2, delay=max(self.delay - 0.7 * lag_2, 0))

    def neighbours(self) -> Iterator["Path"]:
        """The forms next to its own, with about the same response."""
        if self.order == 1:
            yield self.lengthened()
            yield Path()
        elif self.form == "integrator and lag":
            yield self._replace(form="integrator", delay=self.delay + self.lag_2)
        elif self.order == 2:
            lags = self.lag, self.lag if self.form == "equal lags" else self.lag_2
            # Skogestad's half rule.
            half = min(lags) / 2
            yield self._replace(form="lag", lag=max(lags) + half, delay=self.delay + half)
            if self.form == "two lags" and min(lags) > max(lags) / 3:
                yield self._replace(form="equal lags", lag=float(np.mean(lags)))
