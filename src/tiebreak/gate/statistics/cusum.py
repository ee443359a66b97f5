"""The release watch's test: a Bernoulli CUSUM for a fall in a pass rate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

LEAST_BASELINE = 500
"""With fewer baseline runs, luck in the estimate causes false alarms."""
DROP = 0.10
LIMIT = 9.2


@dataclass(frozen=True)
class Cusum:
    usual: float
    degraded: float

    @classmethod
    def from_baseline(cls, passes: int, runs: int, drop: float = DROP) -> "Cusum | None":
        """Return None if the baseline is too small, or has no passes to fall from."""
        if runs < LEAST_BASELINE or not passes:
            return None
        # The lower Wilson limit at one standard error, so that a lucky baseline does not set the bar.
        usual = (passes + 0.5 - math.sqrt(passes * (runs - passes) / runs + 0.25)) / (runs + 1)
        return cls(usual, max(usual - drop, usual / 2))

    def advance(self, statistic: float, outcomes: Iterable[bool]) -> tuple[float, int]:
        """Return the new statistic and how many outcomes were read. It stops on reaching `LIMIT`, the alarm."""
        on_pass = math.log(self.degraded / self.usual)
        on_failure = math.log((1 - self.degraded) / (1 - self.usual))
        read = 0
        for passed in outcomes:
            read += 1
            statistic = max(0.0, statistic + (on_pass if passed else on_failure))
            if statistic >= LIMIT:
                break
        return statistic, read
