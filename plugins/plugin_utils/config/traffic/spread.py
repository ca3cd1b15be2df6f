"""What the speed of serving depends on where requests differ in length, beyond the means."""

from dataclasses import dataclass

from ...records.window import PERCENTILES, share_above
from ...records.workload import Workload


@dataclass(frozen=True)
class Spread:
    """In tokens. The first two have the `mean` and the percentiles, under an objective's names for them."""

    inputs: dict[str, float]  # whole prompts
    outputs: dict[str, float]
    context: float  # of a sequence in flight. Long answers are in flight for longer, and so count for more.
    weighted_input: float  # the mean length of the prompt that a prompt's token belongs to

    @classmethod
    def of(cls, workload: Workload) -> "Spread":
        """Return those of a workload that is not a file. A conversation's prompts grow by the same amount each turn."""
        least, most = (workload.prefix_len + bound for bound in workload.input_bounds)
        most += (workload.turns - 1) * (workload.input_len + workload.output_len)
        inputs, outputs = _even(least, most), _even(*workload.output_bounds)
        return cls(inputs, outputs, inputs["mean"] + _weighted(*workload.output_bounds) / 2, _weighted(least, most))


def _even(least: int, most: int) -> dict[str, float]:
    return {name: most - share_above(name) * (most - least) for name in ("mean", *PERCENTILES)}


def _weighted(least: int, most: int) -> float:
    """Return the mean of evenly spread lengths, where each counts as often as it is long."""
    mean = (least + most) / 2
    return mean + (most - least) ** 2 / 12 / mean
