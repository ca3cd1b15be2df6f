"""The one definition of noise, by which a search compares concurrencies, rates and layouts."""

import math
from dataclasses import dataclass

NOISE = 0.03  # the standard deviation between runs, as a share of their throughput
MARGIN = 2 * NOISE  # by which one run can flatter a machine


@dataclass(frozen=True)
class Estimate:
    value: float
    runs: int = 1  # of which it is the mean

    def gains_on(self, other: "Estimate") -> bool:
        """Return whether it is higher by more than the standard error of the difference."""
        return math.log(self.value / other.value) > NOISE * math.sqrt(1 / self.runs + 1 / other.runs)

    def is_clearly_above(self, other: "Estimate") -> bool:
        """Return whether it is higher by more than two such errors."""
        return math.log(self.value / other.value) > MARGIN * math.sqrt(1 / self.runs + 1 / other.runs)

    def is_level_with(self, other: "Estimate") -> bool:
        return not (self.gains_on(other) or other.gains_on(self))
