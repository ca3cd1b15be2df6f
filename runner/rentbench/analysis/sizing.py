"""Every way to serve a ranking's traffic in order of cost, and how certain that order is.

The page's sizing.js repeats this. A test holds the two equal.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from ..plugins.plugin_utils.config.money import HOURS_PER_MONTH
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.load import Demand
from .figures import BASIS, Basis, PriceTable, cost
from .fleets import SLACK, Fleet, Machine, cheapest_mix, machines_for, rounded
from .needs import USUAL_LATENCY, Api, Needs
from .noise import UNKNOWN_MARGIN
from .rankings import Entry, Ranking

SECONDS_PER_MONTH = HOURS_PER_MONTH * 3600
FARTHEST = 1000  # machines more or fewer, within which a change of winner is looked for


class Bill(NamedTuple):
    """What an API asks for a month, or for a million tokens where there is no demand."""

    api: Api
    usd: float


Choice = Fleet | Bill


class Change(NamedTuple):
    demand: float
    to: Machine


class BreakEven(NamedTuple):
    """Peaks above which a fixed fleet costs less than an API. Between the two, one more machine can undo that."""

    first: float
    lasting: float


@dataclass(frozen=True)
class Sizing:
    ranking: Ranking
    prices: PriceTable
    needs: Needs
    demand: Demand | None = None  # without one, the choices are in order of the cost of a token
    basis: Basis = BASIS

    @classmethod
    def of(cls, ranking: Ranking, prices: PriceTable, needs: Needs) -> "Sizing":
        return cls(ranking, prices, needs, needs.demand or own_demand(ranking))

    @property
    def is_replayed(self) -> bool:
        """Whether the demand is that of a replay, which one machine was seen to serve with all of its bursts."""
        return bool(self.demand) and self.ranking.is_replay and not self.needs.demand

    @property
    def headroom(self) -> float:
        return 0 if self.is_replayed else self.needs.headroom

    @property
    def hours(self) -> tuple[float, ...]:
        """The demand in each hour, if that is known."""
        return self.demand.hours if self.demand else ()

    def usable(self, entry: Entry) -> float:
        return entry.best.requests_s * (1 - self.headroom)

    def count(self, entry: Entry) -> int | None:
        """Return the size of an entry's fixed fleet, which needs no price."""
        return machines_for(self.demand.peak, self.usable(entry)) if self.demand else None

    def spare(self, entry: Entry) -> float | None:
        """Return the share of that fleet's capacity that is free at the peak."""
        count = self.count(entry)
        return max(0, 1 - self.demand.peak / (count * entry.best.requests_s)) if self.demand and count else None

    @property
    def unpriced(self) -> list[Entry]:
        return [entry for entry in self.ranking.entries if entry.cell.tariff.key not in self.prices]

    @cached_property
    def machines(self) -> list[Machine]:
        """The entries that have a price."""
        return [
            Machine(
                entry,
                usable=self.usable(entry),
                usd=self.prices[entry.cell.tariff.key] * entry.cell.record.gpus * HOURS_PER_MONTH,
                usd_per_mtok=cost(*entry).value(self.prices, self.basis) or 0,
            )
            for entry in self.ranking.entries
            if entry.cell.tariff.key in self.prices
        ]

    @cached_property
    def fleets(self) -> list[Fleet]:
        """The fleets of every kind, cheapest first."""
        demand = self.demand
        fleets = [Fleet("fixed" if demand else "one", machine, demand) for machine in self.machines]
        if demand and demand.hours:
            fleets += self._following(demand)
        return sorted(fleets, key=self._place)

    @property
    def cheapest_of_each_kind(self) -> list[Fleet]:
        return [alike[0] for alike in group(self.fleets, lambda fleet: fleet.kind).values()]

    def _following(self, demand: Demand) -> Iterator[Fleet]:
        for machine in self.machines:
            scaled = Fleet("scaled", machine, demand)
            if not machine.entry.cell.is_committed and min(scaled.hourly) < max(scaled.hourly):
                yield scaled
        bases = _cheapest_offers(one for one in self.machines if one.entry.cell.is_committed)
        extras = _cheapest_offers(one for one in self.machines if one.entry.cell.terms == "on-demand")
        for base in bases:
            alike = (extra for extra in extras if extra.entry.cell.served == base.entry.cell.served)
            if mixed := cheapest_mix(base, alike, demand):
                yield mixed

    def _place(self, fleet: Fleet) -> tuple[float, ...]:
        """Order fleets by cost. Of two at one cost, the safer purchase comes first, and then the quicker answer."""
        (cell, point), machine = fleet.machine.entry, fleet.machine
        slowness = point.excess(self.ranking.objective or {USUAL_LATENCY: 1})
        doubts = cell.tariff.idle, cell.terms == "spot"
        return rounded(fleet.usd), *doubts, slowness, machine.usd / machine.usable, bool(cell.lender)

    @cached_property
    def bills(self) -> list[Bill]:
        tokens = self.tokens[1] if self.basis == "output" else sum(self.tokens)
        requests = self.demand.average * SECONDS_PER_MONTH if self.demand else 1e6 / tokens
        return [Bill(api, requests * self._request_usd(api)) for api in self.needs.apis]

    @cached_property
    def choices(self) -> list[Choice]:
        choices: list[Choice] = [*self.fleets, *self.bills]
        return sorted(choices, key=lambda choice: rounded(choice.usd))

    @property
    def winner(self) -> Choice | None:
        """An API alone does not win, since nothing is known of its speed."""
        return self.choices[0] if self.fleets else None

    @cached_property
    def runner_up(self) -> Choice | None:
        """The cheapest other thing to buy, or else the same thing with other settings."""
        if not self.winner:
            return None
        others = [choice for choice in self.choices if _purchase(choice) != _purchase(self.winner)]
        others += [choice for choice in self.choices if _evidence(choice) != _evidence(self.winner)]
        return others[0] if others else None

    @cached_property
    def close(self) -> list[Choice]:
        """The choices that the evidence cannot tell from the winner. Another size of its machine is not one."""
        winner = self.winner
        if not winner:
            return []
        firsts = (alike[0] for alike in group(self.choices, _evidence).values())
        others = [choice for choice in firsts if choice is not winner]
        return [choice for choice in others if self._is_close(winner, choice)]

    def _is_close(self, winner: Choice, rival: Choice) -> bool:
        if isinstance(winner, Fleet) and isinstance(rival, Fleet):
            if winner.machine.entry.cell.kind == rival.machine.entry.cell.kind or self.is_replayed:
                return False
            noise = 1 + math.hypot(winner.margin, rival.margin)
            is_undercut = rounded(rival.usd_at(noise)) < rounded(winner.usd)
            return is_undercut or rounded(rival.usd) < rounded(winner.usd_at(1 / noise))
        if isinstance(winner, Bill) and isinstance(rival, Bill):
            return False
        # An API's bill follows the average demand and the tokens, which are not known more exactly than a run.
        is_near = rival.usd <= winner.usd * (1 + UNKNOWN_MARGIN)
        return is_near or self.range(rival)[0] <= self.range(winner)[1]

    def range(self, choice: Choice) -> tuple[float, float]:
        """Return the lowest and the highest cost that the noise of the runs allows."""
        if isinstance(choice, Bill) or self.is_replayed:
            return choice.usd, choice.usd
        return choice.usd_at(1 + choice.margin), choice.usd_at(1 - choice.margin)

    def is_at_most(self, fleet: Fleet) -> bool:
        """Return whether it could cost less, because a machine may serve more than was measured."""
        return fleet.most != 1 and any(entry.is_understated for entry in fleet.entries)

    def is_at_least(self, fleet: Fleet) -> bool:
        """Return whether it could cost more, because its objective was not met at an arrival rate."""
        return bool(self.ranking.objective) and not all(entry.best.record.rate for entry in fleet.entries)

    @cached_property
    def tokens(self) -> tuple[float, float]:
        return request_tokens(self.ranking)

    def _request_usd(self, api: Api) -> float:
        return (self.tokens[0] * api.input_usd + self.tokens[1] * api.output_usd) / 1e6

    def usd_per_mtok(self, usd_per_month: float) -> float | None:
        """Return the cost of a million input and output tokens, at the average demand."""
        if not self.demand:
            return None
        return usd_per_month / (self.demand.average * SECONDS_PER_MONTH * sum(self.tokens) / 1e6)

    def break_even(self, api: Api) -> BreakEven | None:
        """Return the peaks above which a fixed fleet costs less than an API, or None if none ever does.

        The average is taken to stay the same share of the peak.
        """
        share = self.demand.average / self.demand.peak if self.demand else 1
        points = []
        for machine in self.machines:
            pays_from = machine.usd / (SECONDS_PER_MONTH * self._request_usd(api) * share)
            if pays_from < machine.usable:
                # Up to this many machines, the step to the newest one can make the API cheaper again.
                count = max(1, math.ceil(machine.usable / (machine.usable - pays_from) - SLACK) - 1)
                points.append(BreakEven(pays_from, pays_from * count))
        if not points:
            return None
        return BreakEven(min(point.first for point in points), min(point.lasting for point in points))

    @cached_property
    def fixed(self) -> list[Fleet]:
        """The fleet of each machine that does not follow the demand, cheapest first."""
        return [fleet for fleet in self.fleets if not fleet.hourly]

    @cached_property
    def changes(self) -> tuple[Change | None, Change | None]:
        """The nearest peaks below and above this one at which another fixed fleet is the cheapest."""
        if not self.demand or len(self.fixed) < 2:
            return None, None
        first, *rest = (fleet.machine for fleet in self.fixed)
        others, count = _cheapest_offers(rest), machines_for(self.demand.peak, first.usable)

        def undercut(machines: int) -> float:
            """Return the highest demand at which the first needs this many machines and is not the cheapest, or 0."""
            reach = max(other.reach(machines * first.usd) for other in others)
            return min(reach, machines * first.usable) if reach > (machines - 1 + SLACK) * first.usable else 0

        def change(demand: float, past: float) -> Change:
            return Change(demand, min(others, key=lambda other: rounded(other.fixed_usd(demand + past))))

        fewer = next(filter(undercut, range(count, max(0, count - FARTHEST), -1)), 0)
        more = next(filter(undercut, range(count + 1, count + FARTHEST + 1)), 0)
        just_past = 10 * SLACK * max(other.usable for other in others)
        below = change(undercut(fewer), 0) if fewer else None
        above = change((more - 1) * first.usable, just_past) if more else None
        return below, above


def _cheapest_offers(machines: Iterable[Machine]) -> Sequence[Machine]:
    """Return the cheapest of the machines that share their runs."""
    alike = group(machines, lambda machine: machine.entry.best).values()
    return [min(offers, key=lambda machine: machine.usd) for offers in alike]


def _purchase(choice: Choice) -> Hashable:
    return choice if isinstance(choice, Bill) else tuple(entry.cell.purchase for entry in choice.entries)


def _evidence(choice: Choice) -> Hashable:
    """Return what a choice's speed rests on. Offers that share their runs also share their noise."""
    return choice if isinstance(choice, Bill) else frozenset(entry.best for entry in choice.entries)


def own_demand(ranking: Ranking) -> Demand | None:
    """Return the demand in a timed trace.

    A replay has its bursts in the measurement, so there the mean rate is also the peak.
    """
    if ranking.is_replay:
        rates = [point.record.arrived_s for cell in ranking.cells for point in cell.points]
        lowest = min(filter(None, rates), default=None)
        return Demand(lowest, lowest) if lowest else None
    records = [run.record for cell in ranking.cells for run in cell.runs]
    return next((record.demand for record in reversed(records) if record.demand), None)


def request_tokens(ranking: Ranking) -> tuple[float, float]:
    """Return the input and output tokens of a mean request."""
    workload = ranking.workload
    windows = [run.window for cell in ranking.cells for point in cell.points for run in point.runs if run.window]
    if workload.traffic and workload.traffic.estimated and windows:
        inputs, outputs = zip(*(window.lengths for window in windows), strict=True)
        return fmean(inputs), fmean(outputs)
    return workload.mean_input, workload.output_len
