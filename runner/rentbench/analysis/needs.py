"""What a buyer asks of a fleet."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..plugins.plugin_utils.records.load import Demand

HEADROOM = 0.2
LEAST_DEMAND, MOST_DEMAND = 1e-6, 1e9  # requests a second
USUAL_LATENCY = "mean_ttft_ms"  # the one that counts where no objective names another


@dataclass(frozen=True)
class Api:
    """A hosted API, with its prices in dollars per million tokens."""

    name: str
    input_usd: float
    output_usd: float


@dataclass(frozen=True)
class Needs:
    objective: dict[str, float] = field(default_factory=dict)  # if there is one, it replaces the studies'
    demand: Demand | None = None
    headroom: float = HEADROOM  # the share of each machine that stays free at the peak
    apis: Sequence[Api] = ()
