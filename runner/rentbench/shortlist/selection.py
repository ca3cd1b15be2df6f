"""Which of the choices to show, to try, and to keep for the report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..analysis.fleets import rounded
from ..plugins.plugin_utils.grouping import group
from .choices import Choice, Dropped

MOST_SHOWN, MOST_TRIED = 8, 3
BOOT_HOURS = 0.25  # assumed. A budget counts from when a machine is asked for.
SAME_COST = 1.03  # within this factor the smaller machine is taken, since its trial is cheaper


@dataclass(frozen=True)
class Shortlist:
    weighed: Sequence[Choice]
    dropped: Sequence[Dropped]

    @cached_property
    def choices(self) -> list[Choice]:
        """Each offer in each of its sizes, cheapest first."""
        return _in_order(self.weighed)

    @cached_property
    def _available(self) -> list[Choice]:
        return [one for one in self.choices if one.offer.way != "other provider"]

    @cached_property
    def _surest(self) -> Choice | None:
        """The cheapest choice whose trial should give an answer."""
        safe = [one for one in self._available if one.serving.is_safe]
        return _of_each_type(safe)[0] if safe else None

    @cached_property
    def contenders(self) -> list[Choice]:
        """The best machine of each GPU type whose range overlaps the best's. One that may fail rules out no other."""
        bar = self._surest.usd.high if self._surest else math.inf
        return [one for one in _of_each_type(self._available) if rounded(one.usd.low) <= rounded(bar)]

    @cached_property
    def trial(self) -> list[Choice]:
        first = self.contenders[:MOST_TRIED]
        if self._surest and not any(one.serving.is_safe for one in first):
            return [*first[: MOST_TRIED - 1], self._surest]
        return first

    @property
    def budget_usd(self) -> int:
        """Enough for each machine to boot, and for its trial at its slowest. What is not needed is not spent."""
        return math.ceil(sum(one.trial_usd.high + BOOT_HOURS * one.offer.trial_usd_per_hour for one in self.trial))

    @property
    def shown(self) -> list[Choice]:
        """The best machine of each of the cheapest GPU types, and whatever is tried."""
        return _in_order(list(dict.fromkeys([*_of_each_type(self.choices)[:MOST_SHOWN], *self.trial])))

    @property
    def out_of_reach(self) -> list[Choice]:
        """The shown machines that should beat all that are tried, at providers that `run --rent` would not use."""
        bar = self.trial[0].usd.likely / SAME_COST if self.trial else math.inf
        return [one for one in self.shown if one.offer.way == "other provider" and one.usd.likely < bar]

    @property
    def distinct(self) -> list[Choice]:
        """Each machine at its lowest price, without those that only repeat a smaller one at no lower a price."""
        machines = group(self.choices, lambda one: (one.offer.gpu, one.offer.gpus)).values()
        cheapest = [min(offers, key=lambda one: one.offer.usd_per_hour) for offers in machines]
        return _in_order([one for one in cheapest if not any(_repeats(one, other) for other in cheapest)])


def _repeats(one: Choice, other: Choice) -> bool:
    is_alike = (one.offer.gpu, one.serving.replica_gpus) == (other.offer.gpu, other.serving.replica_gpus)
    return is_alike and other.offer.gpus < one.offer.gpus and other.offer.usd_per_gpu_hour <= one.offer.usd_per_gpu_hour


def _in_order(choices: Sequence[Choice]) -> list[Choice]:
    return sorted(choices, key=lambda one: (rounded(one.usd.likely), rounded(one.usd_per_mtok.likely), one.offer.gpus))


def _best(choices: Sequence[Choice]) -> Choice:
    """Return the cheapest. Of those that cost about the same, one that is safe, rented and small comes first."""
    least = min(one.usd.likely for one in choices)
    level = [one for one in _in_order(choices) if one.usd.likely <= SAME_COST * least]
    return min(level, key=lambda one: (not one.serving.is_safe, one.offer.way != "rent", one.offer.gpus))


def _of_each_type(choices: Sequence[Choice]) -> list[Choice]:
    return _in_order([_best(alike) for alike in group(choices, lambda one: one.offer.gpu).values()])
