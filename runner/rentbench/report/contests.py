"""The cells that may be ranked against each other, and the answer that they give.

templates/answers.js repeats what changes with a price or an objective. A test holds the two equal.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ..analysis.findings import Assessment
from ..analysis.findings.meanings import MEANINGS
from ..analysis.runs import Skipped
from ..plugins.plugin_utils.config.offers import offer_id, offer_title
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.workload import Workload
from ..plugins.plugin_utils.text import counted, one_line
from .cells import Cell
from .figures import BASIS, BASIS_NAMES, Basis, PriceTable, cost, styled, throughput
from .noise import too_close
from .points import Point
from .words import amount, listing


def marks(cell: Cell, *, invalid: bool) -> str:
    """What must follow a cell's name wherever it is ranked."""
    return " (invalid)" * invalid + " (lower quality)" * cell.is_degraded


class Entry(NamedTuple):
    """A cell at the point with which it competes."""

    cell: Cell
    best: Point

    @property
    def assessment(self) -> Assessment:
        return self.cell.assessment if self.best is self.cell.best else self.best.assessment

    @property
    def name(self) -> str:
        return self.cell.label + marks(self.cell, invalid=self.assessment.verdict == "invalid")

    @property
    def footing(self) -> str:
        """The load that its cost per token assumes, and when that was measured."""
        load, rate = "this load" if self.cell.pacing else "full load", amount(self.best.requests_s)
        return f"at {load} around the clock ({rate} requests a second), as measured {self.best.when}"

    @property
    def trust(self) -> str:
        assessment, margin = self.assessment, self.best.margin
        runs = counted(len(self.best.runs), f"{self.best.record.origin} run")
        noise = "so its noise is unknown" if margin is None else f"±{margin:.1%} at 95% confidence"
        said = [f"{self.cell.label} rests on {runs}, {noise}."]
        if self.cell.lender:
            said.append(f"This offer was not measured, and its machines may be slower than {self.cell.lender.label}.")
        if self.cell.is_degraded and (quality := self.cell.quality):
            excess = styled((quality.ratio or 1) - 1, "share")
            said.append(f"This build predicts a fixed text worse than the best one: its perplexity is {excess} higher.")
        for severity, heading in (("invalid", "INVALID"), ("warning", "Warning")):
            names = (name for name, finding in assessment.findings.items() if finding.severity == severity)
            said += [f"{heading}: {MEANINGS[name]} ({name})." for name in names]
        if not (assessment.findings or self.cell.is_degraded):
            said.append("No check found a problem.")
        if assessment.not_checked:
            said.append(f"{counted(len(assessment.not_checked), 'check')} lacked evidence.")
        return " ".join(said)


class Headline(NamedTuple):
    name: str
    detail: str
    trust: str = ""
    run: str = ""  # the id in the page of the winner's run


def rivals(ranked: Sequence[Entry]) -> list[Entry]:
    """The best of each other kind of machine, with other GPU types first. Another size of the winner is no rival."""
    first, *rest = ranked
    kinds = group((entry for entry in rest if entry.cell.kind != first.cell.kind), lambda entry: entry.cell.kind)
    return sorted((best for best, *_ in kinds.values()), key=lambda one: one.best.record.gpu == first.best.record.gpu)


def _lead(ranked: Sequence[tuple[Entry, float]], clear: Callable[[Entry, float], str]) -> tuple[list[Entry], str]:
    """The entries that are level with the first, and a sentence on its lead. `clear` words a lead that is certain."""
    values, (first, best) = dict(ranked), ranked[0]
    others = rivals(list(values))
    level = [
        other
        for other in others
        if other.best.runs is not first.best.runs
        and too_close(best, first.best.margin, values[other], other.best.margin)
    ]
    if not level:
        return [], f" {clear(others[0], values[others[0]])}" if others else ""
    gap = styled(max(abs(values[other] / best - 1) for other in level), "share")
    is_single = any(entry.best.margin is None for entry in (first, *level))
    noise = "single runs can differ by that much" if is_single else "that is within their noise"
    return level, f" Too close to call: they are {gap} apart, and {noise}."


@dataclass(frozen=True)
class Contest:
    """One model under one workload. A variant competes only with the same variant on other hardware."""

    model: str  # or a family of builds
    workload: Workload
    variant: str  # empty for a study's baseline
    pacing: str  # paced runs measure a load and not capacity, so they meet only their like
    cells: list[Cell]
    objective: dict[str, float] = field(default_factory=dict)  # limits that a point must meet to compete
    absent: Sequence[tuple[int, str]] = ()  # the GPU count and offer of each machine that has no run of it

    @property
    def title(self) -> str:
        return one_line(self.model)

    @property
    def subtitle(self) -> str:
        tokens = f"{self.workload.label} tokens in / out" if self.workload.kind == "random" else self.workload.label
        limits = " and ".join(f"{name} ≤ {limit:,g}" for name, limit in self.objective.items())
        variant, pacing = self.variant and f"variant {self.variant}", self.pacing and f"paced by {self.pacing}"
        parts = variant, tokens, pacing, limits and f"within {limits}"
        return one_line(", ".join(filter(None, parts)))

    @property
    def heading(self) -> str:
        return f"{self.title}, {self.subtitle}"

    @cached_property
    def entries(self) -> list[Entry]:
        return [Entry(cell, best) for cell in self.cells if (best := cell.best_within(self.objective))]

    @cached_property
    def nearest(self) -> list[Entry]:
        """The cells that have usable runs and do not compete, each at the point that comes nearest."""
        competing = {entry.cell for entry in self.entries}
        missing = (cell for cell in self.cells if cell not in competing)
        return [Entry(cell, point) for cell in missing if (point := cell.nearest(self.objective))]

    @property
    def is_replay(self) -> bool:
        return self.cells[0].record.rate == "recorded"

    @property
    def at_rates(self) -> bool:
        return bool(self.cells[0].record.rate)

    @property
    def needed(self) -> str:
        run = "a usable run that kept up" if self.at_rates else "a usable run"
        return f"{run} within the objective" if self.objective else run

    def within_objectives(self) -> list["Contest"]:
        """The same contest again under each latency objective that a study set for it."""
        objectives = {frozenset(one.items()): one for cell in self.cells for one in cell.objectives}
        return [
            replace(self, objective=objective)
            for objective in objectives.values()
            if objective and objective != self.objective
        ]

    def by_cost(self, prices: PriceTable, basis: Basis = BASIS) -> list[tuple[Entry, float]]:
        """Entries that have a price, cheapest first."""
        costs = [(entry, cost(entry.best).value(prices, basis)) for entry in self.entries]
        return sorted(((entry, usd) for entry, usd in costs if usd is not None), key=lambda pair: pair[1])

    @property
    def no_result(self) -> list[str]:
        """A sentence on the machines that have no usable run, if there are any."""
        names = [cell.label for cell in self.cells if not cell.points]
        names += [one_line(f"{gpus} × {offer_title(offer)}") for gpus, offer in self.absent]
        return [f"There is no usable run on {listing(names)}."] if names else []

    def unranked(self, prices: PriceTable) -> list[str]:
        """Sentences that name each machine which is not ranked, with the reason."""
        reasons = {
            "no price": [entry for entry in self.entries if entry.best.tariff not in prices],
            "no run within the objective": [entry for entry in self.nearest if entry.best.kept_up],
            "no run that kept up": [entry for entry in self.nearest if not entry.best.kept_up],
        }
        named = {reason: listing(one.cell.label for one in entries) for reason, entries in reasons.items() if entries}
        return [*(f"Not ranked, with {reason}: {names}." for reason, names in named.items()), *self.no_result]

    def cheapest(self, prices: PriceTable, basis: Basis = BASIS) -> Headline:
        ranked, unranked = self.by_cost(prices, basis), self.unranked(prices)
        if not ranked:
            return Headline("No answer", " ".join([f"No GPU has both a price and {self.needed}.", *unranked]))
        first, least = ranked[0]
        level, lead = _lead(
            ranked, lambda rival, usd: f"Next is {rival.name}, at {styled(usd / least, 'ratio')} the cost."
        )
        detail = f"{styled(least, 'usd')} per million {BASIS_NAMES[basis]} tokens, {first.footing}.{lead}"
        compared = [first, *(level or rivals([entry for entry, _ in ranked])[:1])]
        names, trust = " or ".join(entry.name for entry in (first, *level)), "\n".join(one.trust for one in compared)
        return Headline(names, " ".join([detail, *unranked]), trust, first.best.anchor)

    def fastest(self, basis: Basis = BASIS) -> Headline:
        measured = (entry for entry in self.entries if not entry.cell.lender)
        rates = sorted(((one, throughput(one.best).value({}, basis) or 0) for one in measured), key=lambda p: -p[1])
        if not rates:
            return Headline("No answer", f"No GPU has {self.needed}.")
        first, most = rates[0]
        level, lead = _lead(
            rates, lambda rival, rate: f"That is {styled(most / rate, 'ratio')} the next, {rival.name}."
        )
        detail = f"{styled(most, 'tok_s')} {BASIS_NAMES[basis]} tokens per second.{lead}"
        return Headline(" or ".join(entry.name for entry in (first, *level)), detail, run=first.best.anchor)

    def tie_prices(self, prices: PriceTable, basis: Basis = BASIS) -> dict[Entry, float]:
        """For each offer's most economical entry, the price at which it ties with the cheapest of another offer."""
        ranked, ties = self.by_cost(prices, basis), {}
        of_one_offer = (entry for entry in self.entries if len(entry.cell.tariff.offers) == 1)
        for offer, entries in group(of_one_offer, lambda entry: entry.cell.offer).items():
            hours = {entry: cost(entry.best).value({offer: 1}, basis) or 0 for entry in entries}
            entry = min(hours, key=hours.__getitem__)
            if rival := next((usd for other, usd in ranked if offer not in other.cell.tariff.offers), None):
                ties[entry] = rival / hours[entry]
        return ties


def build_contests(cells: Sequence[Cell], skipped: Sequence[Skipped] = ()) -> list[Contest]:
    def question(cell: Cell) -> tuple[str, Workload, str, str]:
        record = cell.record
        return record.family or record.model, record.workload, "" if record.baseline else record.variant, cell.pacing

    by_traffic = group((cell for cell in cells if not cell.lender), lambda cell: question(cell)[1:])
    contests = [
        Contest(
            *key, members, absent=sorted(set(_absent(members, by_traffic[key[1:]], skipped)), key=lambda m: m[::-1])
        )
        for key, members in group(cells, question).items()
    ]
    # Rates above an objective are only tried on the way to it, so they are no one's best.
    contests = [next(iter(c.within_objectives()), c) if c.at_rates else c for c in contests]
    return sorted(
        contests, key=lambda c: (c.model.lower(), c.workload.sequence_len, c.workload.label, c.pacing, c.variant)
    )


def _absent(own: Sequence[Cell], alike: Sequence[Cell], skipped: Sequence[Skipped]) -> Iterator[tuple[int, str]]:
    """The machines that ran another model under the same traffic, or were to run this one, and have no cell here.

    A study chooses each model's number of GPUs, so another number of a measured offer is no gap.
    """
    present, offers = {(cell.record.gpus, cell.offer) for cell in own}, {cell.offer for cell in own}
    others = (cell for cell in alike if cell.record.origin == "imported" or cell.offer not in offers)
    yield from {(cell.record.gpus, cell.offer) for cell in others} - present
    asked = {
        (one.model, one.variant, label) for cell in own for one in [cell.record] for label in ("", one.workload.label)
    }
    for gap in (gap for gap in skipped if (gap.model, gap.variant, gap.workload) in asked):
        same_size = (cell.record for cell in own if (cell.record.gpu, cell.record.gpus) == (gap.gpu, gap.gpus))
        if not any(record.offer.startswith(gap.offer) for record in same_size):  # a folder's name may follow
            yield gap.gpus, offer_id(gap.gpu, gap.offer)
