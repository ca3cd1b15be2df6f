"""The machines that a demand takes in each hour, and what they cost in a month.

The page's fleets.js and the workbook's formulas repeat this arithmetic. Tests hold the three equal.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..plugins.plugin_utils.records.load import Demand
from .noise import assumed
from .rankings import Entry

START_HOURS = 0.25  # for which an added machine is paid before it serves
SLACK = 1e-9  # so that an error of rounding never buys a machine
MOST_BASES = 200  # sizes of a base that are tried, evenly spaced

# One machine that is always busy, where there is no demand; a fixed number; a number that follows the demand by the
# hour; or a fixed base with further machines by the hour.
Kind = Literal["one", "fixed", "scaled", "mixed"]


def machines_for(demand: float, usable: float) -> int:
    return max(1, math.ceil(demand / usable - SLACK))


@dataclass(frozen=True)
class Machine:
    """An entry at its price."""

    entry: Entry
    usable: float  # requests a second that it may be given, after the headroom
    usd: float  # for a month
    usd_per_mtok: float  # if it is always busy

    def fixed_usd(self, demand: float) -> float:
        return machines_for(demand, self.usable) * self.usd

    def reach(self, usd: float) -> float:
        """Return the highest demand that a fixed fleet serves for less than this in a month."""
        return (math.ceil(usd / self.usd - SLACK) - 1) * self.usable

    def at(self, speed: float) -> "Machine":
        return replace(self, usable=self.usable * speed, usd_per_mtok=self.usd_per_mtok / speed)


@dataclass(frozen=True, eq=False)
class Fleet:
    kind: Kind
    machine: Machine  # of a mixed fleet, the base
    demand: Demand | None
    extra: Machine | None = None  # what a mixed fleet adds
    base: int = 0

    @property
    def kept(self) -> int:
        """The machines that are paid for in every hour."""
        if self.demand and self.kind == "fixed":
            return machines_for(self.demand.peak, self.machine.usable)
        return self.base

    @cached_property
    def hourly(self) -> list[int]:
        """The machines that are rented by the hour, in each hour."""
        if not self.demand or self.kind == "fixed":
            return []
        left = np.array(self.demand.hours) - self.base * self.machine.usable
        return list(map(int, _counts(left, (self.extra or self.machine).usable, least=0 if self.base else 1)))

    def needed(self, demand: float) -> float:
        """Return the machines that a demand fills, with their headroom. Those of the base fill first."""
        if not self.extra or demand <= self.base * self.machine.usable:
            return demand / self.machine.usable
        return self.base + (demand - self.base * self.machine.usable) / self.extra.usable

    @property
    def most(self) -> int:
        """The machines at the peak."""
        return self.kept + max(self.hourly, default=0)

    @cached_property
    def usd(self) -> float:
        """The cost of a month, or of a million tokens where there is no demand."""
        if not self.demand:
            return self.machine.usd_per_mtok
        by_the_hour = float(_paid(np.array(self.hourly))) if self.hourly else 0
        return self.kept * self.machine.usd + by_the_hour * (self.extra or self.machine).usd

    @property
    def entries(self) -> list[Entry]:
        return [machine.entry for machine in (self.machine, self.extra) if machine]

    @property
    def margin(self) -> float:
        return max(assumed(entry.best.margin) for entry in self.entries)

    def usd_at(self, speed: float) -> float:
        """Return the cost if its machines were this many times as fast as they were measured."""
        if speed <= 0:
            return math.inf
        return replace(self, machine=self.machine.at(speed), extra=self.extra and self.extra.at(speed)).usd

    @property
    def spare(self) -> float | None:
        """The share of its capacity that is free at the peak."""
        if not self.demand:
            return None
        added = max(self.hourly, default=0) * self.entries[-1].best.requests_s
        return max(0, 1 - self.demand.peak / (self.kept * self.entries[0].best.requests_s + added))


def cheapest_mix(base: Machine, extras: Iterable[Machine], demand: Demand) -> Fleet | None:
    """Return the cheapest fleet that has some of the base's machines, and fewer than would serve the peak alone."""
    alone = machines_for(demand.peak, base.usable)
    sizes = np.arange(1, alone, math.ceil(alone / MOST_BASES))
    left = np.array(demand.hours) - sizes[:, np.newaxis] * base.usable
    fleets = []
    for extra in extras if sizes.size else ():
        costs = sizes * base.usd + _paid(_counts(left, extra.usable, least=0)) * extra.usd
        size = sizes[np.argmax(costs <= costs.min() * (1 + SLACK))]
        fleets.append(Fleet("mixed", base, demand, extra, int(size)))
    return min(fleets, key=lambda fleet: rounded(fleet.usd), default=None)


def rounded(usd: float) -> float:
    """Return a cost without the errors of rounding, which must not decide a tie."""
    return float(f"{usd:.10g}")


def _counts(demands: NDArray[Any], usable: float, *, least: int) -> Any:
    return np.maximum(least, np.ceil(demands / usable - SLACK))


def _paid(hourly: NDArray[Any]) -> Any:
    """Return the mean number of machines that are paid for. The first hour follows the last."""
    added = np.maximum(0, hourly - np.roll(hourly, 1, axis=-1))
    return (hourly + START_HOURS * added).mean(axis=-1)
