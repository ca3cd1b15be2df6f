"""How many machines a demand takes, and what they and the APIs cost in a month.

templates/sizing.js and the workbook's formulas repeat this arithmetic. Tests hold the three equal.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from ..plugins.plugin_utils.records.load import Demand
from .contests import Contest, Entry
from .figures import PriceTable
from .needs import Api, Needs
from .noise import assumed

HOURS_PER_MONTH = 730
SECONDS_PER_MONTH = HOURS_PER_MONTH * 3600
SLACK = 1e-9  # so that an error of rounding never buys a machine
FARTHEST = 1000  # machines more or fewer, within which a change of winner is looked for


def machines_for(demand: float, usable: float) -> int:
    return max(1, math.ceil(demand / usable - SLACK))


@dataclass(frozen=True)
class Fleet:
    """Machines of one cell and offer, in any number."""

    entry: Entry
    usable: float  # requests a second that one machine may be given, after the headroom
    machine_usd: float  # for one machine and one month

    def machines(self, demand: float) -> int:
        return machines_for(demand, self.usable)

    def usd(self, demand: float) -> float:
        return self.machines(demand) * self.machine_usd

    def reach(self, usd: float) -> float:
        """The demand that it serves for less than this in a month."""
        return (math.ceil(usd / self.machine_usd - SLACK) - 1) * self.usable


class Change(NamedTuple):
    demand: float
    to: Fleet


class BreakEven(NamedTuple):
    """Peak demands above which machines cost less than an API. Between the two, one more machine can undo that."""

    first: float
    lasting: float


@dataclass(frozen=True)
class Sizing:
    contest: Contest
    prices: PriceTable
    needs: Needs
    remarks: Sequence[str] = ()  # on other ways to serve the model, which are sized apart

    @cached_property
    def demand(self) -> Demand | None:
        return self.needs.demand or own_demand(self.contest)

    def usable(self, entry: Entry) -> float:
        return entry.best.requests_s * (1 - self.needs.headroom)

    def machines(self, entry: Entry) -> int | None:
        return machines_for(self.demand.peak, self.usable(entry)) if self.demand else None

    def spare(self, entry: Entry) -> float | None:
        """The share of the machines' capacity that is free at the peak."""
        machines = self.machines(entry)
        return max(0, 1 - self.demand.peak / (machines * entry.best.requests_s)) if self.demand and machines else None

    @cached_property
    def fleets(self) -> list[Fleet]:
        """Those that have a price, cheapest first. Without a demand, that is by the cost of a request."""
        fleets = [
            Fleet(entry, self.usable(entry), self.prices[entry.best.tariff] * entry.cell.record.gpus * HOURS_PER_MONTH)
            for entry in self.contest.entries
            if entry.best.tariff in self.prices
        ]
        fleets.sort(key=lambda fleet: fleet.machine_usd / fleet.usable)
        return _by_cost(fleets, self.demand.peak) if self.demand else fleets

    @property
    def least_usd(self) -> float:
        """For a month of the demand, or without one for a request a second."""
        costs = (one.usd(self.demand.peak) if self.demand else one.machine_usd / one.usable for one in self.fleets)
        return min(costs, default=math.inf)

    @cached_property
    def tokens(self) -> tuple[float, float]:
        return request_tokens(self.contest)

    def _api_rate(self, api: Api) -> float:
        """Dollars a month for one request a second."""
        return SECONDS_PER_MONTH * (self.tokens[0] * api.input_usd + self.tokens[1] * api.output_usd) / 1e6

    def api_usd(self, api: Api) -> float | None:
        return self.demand.average * self._api_rate(api) if self.demand else None

    def usd_per_mtok(self, usd_per_month: float) -> float | None:
        """Of input and output tokens, at the average demand."""
        return (
            usd_per_month / (self.demand.average * SECONDS_PER_MONTH * sum(self.tokens) / 1e6) if self.demand else None
        )

    def break_even(self, api: Api) -> BreakEven | None:
        """The average is taken to stay the same share of the peak. None if the API is cheaper at every demand."""
        rate = self._api_rate(api) * (self.demand.average / self.demand.peak if self.demand else 1)
        paying = [(fleet.machine_usd / rate, fleet.usable) for fleet in self.fleets]
        paying = [(needed, usable) for needed, usable in paying if needed < usable]
        if not paying:
            return None
        lasting = (needed * (math.ceil(usable / (usable - needed) - SLACK) - 1 or 1) for needed, usable in paying)
        return BreakEven(min(needed for needed, _ in paying), min(lasting))

    @cached_property
    def changes(self) -> tuple[Change | None, Change | None]:
        """The nearest demands below and above this one at which another fleet is cheaper than the winner."""
        if not self.demand or len(self.fleets) < 2:
            return None, None
        winner, *others = self.fleets
        count = winner.machines(self.demand.peak)

        def undercut(machines: int) -> float:
            """The highest demand for which the winner needs this many machines and another fleet costs less."""
            reach = max(other.reach(machines * winner.machine_usd) for other in others)
            return min(reach, machines * winner.usable) if reach > (machines - 1 + SLACK) * winner.usable else 0

        fewer = next(filter(undercut, range(count, max(0, count - FARTHEST), -1)), 0)
        more = next(filter(undercut, range(count + 1, count + FARTHEST + 1)), 0)
        below, above = undercut(fewer) if fewer else 0, (more - 1) * winner.usable
        return (
            Change(below, _by_cost(others, below)[0]) if fewer else None,
            Change(above, _by_cost(others, above + 10 * SLACK * max(one.usable for one in others))[0])
            if more
            else None,
        )

    def could_undercut(self, rival: Fleet) -> bool:
        """Whether the noise of the runs could give a rival fewer machines, or the winner more, and so reverse them."""
        winner = self.fleets[0]
        if not self.demand or rival.entry.best.runs is winner.entry.best.runs:
            return False
        peak, noise = self.demand.peak, 1 + math.hypot(*(assumed(one.entry.best.margin) for one in (winner, rival)))
        return rival.usd(peak / noise) < winner.usd(peak) or rival.usd(peak) < winner.usd(peak * noise)


def _by_cost(fleets: Sequence[Fleet], demand: float) -> list[Fleet]:
    return sorted(fleets, key=lambda fleet: math.floor(fleet.usd(demand) * 1e6 + 0.5))


def own_demand(contest: Contest) -> Demand | None:
    """A timed trace's rates. A replay has its bursts in the measurement, so there the mean rate is also the peak."""
    if contest.is_replay:
        rates = [rate for cell in contest.cells for point in cell.points if (rate := point.record.replayed_s)]
        return Demand(min(rates), min(rates)) if rates else None
    records = [run.record for cell in contest.cells for run in cell.runs]
    return next((record.demand for record in reversed(records) if record.demand), None)


def request_tokens(contest: Contest) -> tuple[float, float]:
    """The input and output tokens of a mean request. Each turn of a conversation sends the earlier ones again."""
    workload = contest.workload
    runs = (run for cell in contest.cells for point in cell.points for run in point.runs)
    if workload.traffic and workload.traffic.estimated and (clients := [run.client for run in runs if run.client]):
        requests = fmean(client.completed for client in clients)
        inputs, outputs = zip(*((one.total_input_tokens, one.total_output_tokens) for one in clients), strict=True)
        return fmean(inputs) / requests, fmean(outputs) / requests
    history = (workload.turns - 1) / 2 * (workload.input_len + workload.output_len)
    return workload.prompt_len + history, workload.output_len
