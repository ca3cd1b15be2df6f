"""Where each host's time and money go, by the wall clock: a machine bills while this computer sleeps."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import InitVar, dataclass, field


@dataclass
class Meter:
    host: str
    usd_per_hour: float | None
    billing: bool = True  # until the user's on_finish has run, or a rented machine is released
    detail: str = ""
    first_step: InitVar[str] = "provision"
    _marks: list[tuple[str, float]] = field(init=False)
    _at_old_prices: dict[str, tuple[float, float]] = field(default_factory=dict, init=False)  # seconds and dollars

    def __post_init__(self, first_step: str) -> None:
        self._marks = [(first_step, time.time())]

    @property
    def step(self) -> str:
        return self._marks[-1][0]

    def enter(self, step: str) -> None:
        self.detail = self.detail if step == self.step else ""
        self._marks.append((step, time.time()))

    def seconds(self) -> dict[str, float]:
        """By step, in the order they first came."""
        marks = list(self._marks)
        ends = [start for _, start in marks[1:]] + [time.time() if self.billing else marks[-1][1]]
        totals: dict[str, float] = defaultdict(float)
        for (step, start), end in zip(marks, ends, strict=True):
            totals[step] += end - start
        return totals

    @property
    def elapsed(self) -> float:
        return sum(self.seconds().values())

    def change_price(self, usd_per_hour: float) -> None:
        """Count another machine from now on. Setting `usd_per_hour` corrects the price since the last change."""
        costs = self.costs()
        self._at_old_prices = {step: (seconds, costs.get(step, 0)) for step, seconds in self.seconds().items()}
        self.usd_per_hour = usd_per_hour

    def costs(self) -> dict[str, float]:
        """Return the dollars of each step."""
        costs = {}
        for step, seconds in self.seconds().items():
            old_seconds, old_usd = self._at_old_prices.get(step, (0, 0))
            costs[step] = old_usd + (self.usd_per_hour or 0) * (seconds - old_seconds) / 3600
        return costs

    @property
    def usd(self) -> float:
        return sum(self.costs().values())


def spent(meters: Iterable[Meter]) -> float:
    return sum(meter.usd for meter in meters)


def seconds_left(budget: float | None, meters: list[Meter]) -> float:
    """Until the budget is gone, if every machine that bills now goes on billing."""
    usd_per_second = sum(meter.usd_per_hour or 0 for meter in meters if meter.billing) / 3600
    return (budget - spent(meters)) / usd_per_second if budget and usd_per_second else math.inf
