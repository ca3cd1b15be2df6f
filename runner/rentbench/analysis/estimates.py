"""Estimates beside measurements: how far they were off, and which untried machines could still win."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean
from typing import NamedTuple

from ..plugins.plugin_utils.config.estimates import EstimatedMachine, Estimates
from ..plugins.plugin_utils.config.money import HOURS_PER_MONTH
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.planning.estimate import SPREAD_FOR_MODEL
from ..plugins.plugin_utils.planning.forecast import SPEEDS, Forecast
from ..plugins.plugin_utils.records.load import Demand
from .figures import gpu_hours_per_mtok
from .fleets import machines_for
from .noise import UNKNOWN_MARGIN
from .pricing.in_force import Prices
from .rankings import Entry
from .sizing import Sizing

SLOWEST, LIKELY, _ = SPEEDS
MAY_GAIN_BY_LAYOUT, _ = SPREAD_FOR_MODEL
MAY_GAIN_BY_TYPE = 1.84  # four in five published ratios between two GPU types are this near their estimates


@dataclass(frozen=True)
class Costing:
    """What a machine of some speed costs, by the rules of sizing."""

    tokens: float  # in and out, of a mean request
    demand: Demand | None
    headroom: float

    def usd_per_mtok(self, usd_per_hour: float, requests_s: float) -> float:
        return usd_per_hour * gpu_hours_per_mtok(1, requests_s * self.tokens)

    def machines(self, requests_s: float) -> int | None:
        return machines_for(self.demand.peak, requests_s * (1 - self.headroom)) if self.demand else None

    def usd(self, usd_per_hour: float, requests_s: float) -> float:
        """Return the cost of a fixed fleet for a month, or of a million tokens where there is no demand."""
        machines = self.machines(requests_s)
        return machines * usd_per_hour * HOURS_PER_MONTH if machines else self.usd_per_mtok(usd_per_hour, requests_s)


class Checked(NamedTuple):
    """A measured machine, and what its plan expected."""

    entry: Entry
    forecast: Forecast
    is_met: bool  # whether a run met the objective

    @property
    def ratio(self) -> float:
        return self.entry.best.requests_s / self.forecast.requests_s

    @property
    def is_in_range(self) -> bool:
        return self.is_met and self.forecast.low <= self.entry.best.requests_s <= self.forecast.high


class Untried(NamedTuple):
    machine: EstimatedMachine  # at the price that is in force
    usd: float  # at best


@dataclass(frozen=True)
class Hindsight:
    """One ranking against its estimates."""

    sizing: Sizing
    shortlists: Sequence[Estimates]  # of all the results folders
    prices: Prices

    @cached_property
    def checked(self) -> list[Checked]:
        ranking, found = self.sizing.ranking, []
        for entry in (*ranking.entries, *ranking.nearest):
            run = entry.best.runs[-1]
            if run.forecast and run.record.objective == ranking.objective and not entry.cell.lender:
                found.append(Checked(entry, run.forecast, is_met=entry in ranking.entries))
        return found

    @cached_property
    def shortlisted(self) -> list[EstimatedMachine]:
        ranking = self.sizing.ranking
        asked = [(cell.record.model, ranking.workload.label, ranking.objective) for cell in ranking.cells]
        fitting = [one for one in self.shortlists if (one.model, one.workload, one.objective) in asked]
        return [] if ranking.is_replay else [machine for one in fitting for machine in one.machines]

    @cached_property
    def could_win(self) -> list[Untried]:
        """The untried machine of each GPU type that at its best is clearly cheaper than every measured one."""
        fixed = self.sizing.fixed
        bar = fixed[0].usd * (1 - UNKNOWN_MARGIN) if fixed else math.inf
        cheaper = sorted((one for one in self._untried() if one.usd < bar), key=lambda one: one.usd)
        return [alike[0] for alike in group(cheaper, lambda one: one.machine.gpu).values()]

    def _untried(self) -> Iterator[Untried]:
        sizing = self.sizing
        costing = Costing(sum(sizing.tokens), sizing.demand, sizing.headroom)
        tried = {(cell.record.gpu, cell.record.gpus) for cell in sizing.ranking.cells}
        for machine in map(self._repriced, self.shortlisted):
            if (machine.gpu, machine.gpus) not in tried:
                yield Untried(machine, costing.usd(machine.price * machine.gpus, self._at_best(machine)))

    def _repriced(self, machine: EstimatedMachine) -> EstimatedMachine:
        given = self.prices.given.get(machine.offer) or self.prices.given.get(machine.gpu)
        price = given or self.prices.usd_per_gpu_hour.get(machine.offer, machine.price)
        return machine if price == machine.price else machine.model_copy(update={"price": float(price), "source": ""})

    def _at_best(self, machine: EstimatedMachine) -> float:
        """Return the most requests a second that an untried machine should serve.

        The runs correct its estimate, and those on its own GPU type do so best. A machine that fell below its range
        may have had a fault of its own, so it lowers another type's estimate only as far as that range goes.
        """
        if machine.gpu in self._levels:
            ratio, gpus = self._levels[machine.gpu]
            return machine.requests_s * ratio * (MAY_GAIN_BY_LAYOUT if machine.replica_gpus > gpus else 1)
        ratios = [max(ratio, SLOWEST / LIKELY) for ratio, _ in self._levels.values()]
        return machine.requests_s * geometric_mean(ratios) * MAY_GAIN_BY_TYPE if ratios else machine.at_best

    @cached_property
    def _levels(self) -> dict[str, tuple[float, int]]:
        """For each measured GPU type, its best speed over the shortlist's estimate, and the GPUs of that machine.

        What a setting gained is part of it, since an untried machine could have that setting too.
        """
        found = []
        for cell, point in self.sizing.ranking.entries:
            gpu, gpus = cell.record.gpu, cell.record.gpus
            # The shortlist leaves out a machine that only repeats a smaller one.
            if smaller := [one for one in self.shortlisted if one.gpu == gpu and one.gpus <= gpus]:
                nearest = max(smaller, key=lambda one: one.gpus)
                found.append((point.requests_s / gpus / (nearest.requests_s / nearest.gpus), gpus, gpu))
        return {gpu: (ratio, gpus) for ratio, gpus, gpu in sorted(found)}
