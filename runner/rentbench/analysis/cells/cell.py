"""A cell: the runs of one model and workload on one kind of machine, and the best point among them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ...plugins.plugin_utils.config.catalogue import gpu_type
from ...plugins.plugin_utils.config.offers import Terms, is_url, name_of, terms_of
from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.records import window
from ...plugins.plugin_utils.records.record import Record, StatedPrefill
from ...plugins.plugin_utils.records.validity import Finding, Status
from ...plugins.plugin_utils.search.peak import fills
from ...plugins.plugin_utils.text import one_line
from ..findings import Assessment
from ..findings.curves import at_own_limit, below_failure, unsaturated
from ..findings.traffic import LIMITS, rate_unsaturated
from ..pricing.tariffs import Tariff
from ..runs import Run
from .points import Point, drift_between, fastest
from .quality import Quality


@dataclass(frozen=True, eq=False)
class Cell:
    product: str  # such as "B200"
    particulars: str  # any settings that tell it from another row
    runs: list[Run]  # the failed runs of its search, and then all that are not of a search, oldest first
    points: list[Point]  # from the usable ones
    tariff: Tariff
    searched: Sequence[Point] = ()  # never ranked
    objectives: Sequence[dict[str, float]] = ()  # one for each results folder that has one, the latest last
    owned: bool = False
    reserved: bool = False  # by its price, whatever its offer is called
    lender: "Cell | None" = None  # the cell whose runs it borrows, if its offer has none
    quality: Quality | None = None  # of a build in a family, or where --tune tried a setting that can change answers
    is_set_aside: bool = False  # it has a setting that --tune tried, and that was no gain, so it is not ranked

    @cached_property
    def kind(self) -> str:
        """The label without the number of GPUs."""
        return self._named(self.record.prefill, self.variant)

    @property
    def label(self) -> str:
        return f"{self.record.gpus} × {self.kind}"

    @cached_property
    def machine_label(self) -> str:
        """The label without the variant, or a separate prefill, which one variant may have and another lack."""
        return f"{self.record.gpus} × {self._named(None, '')}"

    def _named(self, prefill: StatedPrefill | None, variant: str) -> str:
        offer, nodes = name_of(self.offer), self.record.layout.nodes
        details = [offer] if offer and not is_url(self.offer) else []
        if self.owned and "own" not in offer:
            details.append("owned")
        if self.lender:
            details.append("borrowed runs")
        if nodes > 1:
            details.append(f"{nodes} machines")
        if prefill and not self.record.foreign_prefill:
            place = " on another machine" if prefill.own_machine else ""
            details.append(f"{prefill.gpus} {_purpose(prefill)}{place}")
        details += filter(None, (self.particulars, variant))
        if self.tariff.paid[0] > self.tariff.used[0] and prefill == self.record.prefill:
            details.append(f"{self.tariff.paid[0]} paid for")
        name = f"{self.product} ({', '.join(details)})" if details else self.product
        if prefill and self.record.foreign_prefill:
            name += f" + {prefill.gpus} × {_prefill_name(prefill)} {_purpose(prefill)}"
            if self.tariff.paid[1] > prefill.gpus:
                name += f" ({self.tariff.paid[1]} paid for)"
        return one_line(name)

    @property
    def offer(self) -> str:
        return self.tariff.offers[0]

    @cached_property
    def terms(self) -> Terms | Literal["owned"]:
        """How it is paid for. If a prefill's machines can be taken away, so can the whole."""
        if "spot" in map(terms_of, self.tariff.offers):
            return "spot"
        if self.owned:
            return "owned"
        return "reserved" if self.reserved else terms_of(self.offer)

    @property
    def is_committed(self) -> bool:
        """Whether it is paid for in every hour, whatever the demand."""
        return self.terms in ("owned", "reserved")

    @property
    def purchase(self) -> tuple[object, ...]:
        """What is bought, however it is then used."""
        return self.product, self.tariff.offers, self.tariff.paid, (self.record.settings or {}).get("url")

    @property
    def variant(self) -> str:
        """The study's variant. That of an import stands for another dataset, and is ranked apart."""
        return self.record.variant if self.record.origin == "measured" else ""

    @property
    def served(self) -> tuple[str, str]:
        return self.record.model, self.variant

    @property
    def is_degraded(self) -> bool:
        return bool(self.quality and self.quality.is_worse)

    @property
    def objective(self) -> dict[str, float]:
        return self.objectives[-1] if self.objectives else {}

    @property
    def record(self) -> Record:
        """The latest run's record, which has the study's present baseline."""
        return self.runs[-1].record

    @property
    def pacing(self) -> str:
        return self.runs[-1].pacing

    @cached_property
    def best(self) -> Point | None:
        """The fastest point. At arrival rates it is the fastest within the objective, which is what a search seeks."""
        served = (self.best_within(self.objective) or self.best_within({})) if self.record.rate else None
        return served or fastest(self.points)

    def best_within(self, objective: Mapping[str, float]) -> Point | None:
        return fastest(point for point in self.points if point.meets(objective))

    def nearest(self, objective: Mapping[str, float]) -> Point | None:
        """Return the point that misses the objective by the least."""
        return min(self.points, key=lambda p: (not p.kept_up, p.excess(objective), p.load or 0), default=None)

    @cached_property
    def curve(self) -> dict[float, Point]:
        """The points of the best point's setup, by rising load."""
        setup = self.best.record.setup if self.best else None
        points = sorted((p for p in self.points if p.record.setup == setup), key=lambda point: point.output_tok_s)
        return dict(sorted({p.load: p for p in points if p.load}.items()))

    @cached_property
    def search_curve(self) -> dict[int, Point]:
        """The search's points at a concurrency, in the best point's setup."""
        setup = self.best.record.setup if self.best else None
        own = (point for point in self.searched if point.record.setup == setup)
        return dict(sorted({p.record.concurrency: p for p in own if p.record.concurrency}.items()))

    @property
    def search_runs(self) -> list[Run]:
        """The valid runs of its search, in every layout."""
        return [run for point in self.searched for run in point.runs]

    @cached_property
    def failure_above(self) -> Run | None:
        """The run at the lowest load that was tried beyond the curve and gave nothing usable, if there is one.

        A long run can fail at a load that a search's short one got through, so that does not disprove its failure.
        """
        if not (self.best and self.curve):
            return None
        record, ranked = self.best.record, max(self.curve)
        searched = ranked if record.rate else max([ranked, *self.search_curve])
        beyond = {}
        for run in self.runs:
            load = run.record.rate if record.rate else run.record.concurrency
            proven = searched if run.record.is_search else ranked
            if run.record.setup == record.setup and isinstance(load, int | float) and load > proven:
                beyond[load] = run
        return beyond[min(beyond)] if beyond else None

    @cached_property
    def assessment(self) -> Assessment:
        """The findings on the best point and the curve through it, or on every run if none is usable."""
        if self.lender:
            return self.lender.assessment
        if self.best is None:
            return Assessment.merge(run.assessment for run in self.runs)
        around = self._above(self.best) if self.best.record.rate else self._along_curve(self.best)
        return Assessment.merge([self.best.assessment, around, self._between_sweeps(self.best)])

    def _along_curve(self, best: Point) -> Assessment:
        """Check that throughput had stopped rising, and otherwise say what kept the load from going higher."""
        # Where a load has both kinds of run, the search's is the one that is like its neighbours.
        curve = {int(load): point for load, point in self.curve.items()} | self.search_curve
        top, stop, failure = max(curve, default=0), best.record.stop, self.failure_above
        room: Finding | Status = Status.CLEAR
        if stop == "limit":
            room = at_own_limit(top)
        elif stop not in ("full", "level"):
            is_full = top > 0 and all(map(_is_full, curve[top].runs))
            room = unsaturated({load: point.output_tok_s for load, point in curve.items()}, is_full=is_full)
        if failure and failure.is_overloaded and (stop == "failure" or room is not Status.CLEAR):
            return Assessment.of({"unsaturated": below_failure(failure.record), **_limits([failure])})
        return Assessment.of({"unsaturated": room})

    def _between_sweeps(self, best: Point) -> Assessment:
        """Check that the results folders agree.

        Two sweeps may share no load, and the faster one's answer would then hide the other's.
        """
        parts = group((part for point in self.points for part in point.by_folder), lambda part: part.runs[0].folder)
        searched = {run.folder for run in self.search_runs}
        answers = []
        for folder, own in parts.items():
            served = [part for part in own if not part.record.rate or part.meets(self.objective)]
            loads = [part.load or 0 for part in own]
            spans_best_load = min(loads) <= (best.load or 0) <= max(loads)
            reached_its_limit = len(served) < len(own) or folder in searched
            answer = fastest(served)
            if answer and (spans_best_load or reached_its_limit):
                answers.append(answer)
        found = (drift_between(answers) if answers else None, *(point.drift for point in self.curve.values()))
        return Assessment.of({"repeats-disagree": next(filter(None, found), Status.CLEAR)})

    def _above(self, best: Point) -> Assessment:
        """Check what kept the rate from going higher. Whatever held those runs back is said of the cell."""
        limiting, stop = self._limiting(best), best.record.stop
        room: Finding | Status = Status.CLEAR
        if failure := next((run for run in limiting if run.is_overloaded), None):
            room = below_failure(failure.record)
        elif stop == "limit":
            room = at_own_limit(max(self.search_curve, default=0))
        elif not limiting and best.meets(self.objective):
            room = rate_unsaturated(best.record.rate or 0)
        return Assessment.of({"unsaturated": room, **_limits(limiting)})

    def _limiting(self, best: Point) -> list[Run]:
        """Return the runs at the next rate that was not served, or else those at a concurrency that set the peak."""
        runs = [run for run in (*self.runs, *self.search_runs) if run.record.setup == best.record.setup]
        by_rate = group(runs, lambda run: run.record.rate)
        for rate in sorted(rate for rate in by_rate if isinstance(rate, float) and rate > (best.load or 0)):
            if not all(_meets(run, self.objective) for run in by_rate[rate]):
                return by_rate[rate]
        if best.record.stop == "failure":
            return [run for run in by_rate.get(None, []) if run.is_overloaded]
        peak = fastest(self.search_curve.values())
        return peak.runs if peak and best.record.stop in ("peak", "queue", "limit") else []


def _is_full(run: Run) -> bool:
    evidence = run.record.evidence
    return fills(run.record.concurrency or 0, evidence.fills_at, backlog=evidence.backlog)


def _meets(run: Run, objective: Mapping[str, float]) -> bool:
    return run.verdict != "invalid" and run.lasts and window.meets(run.latencies, objective)


def _limits(runs: Iterable[Run]) -> dict[str, Finding]:
    found = Assessment.merge(run.assessment for run in runs).findings
    return {name: found[name] for name in LIMITS if name in found}


def short_name(gpu_name: str) -> str:
    """Return a GPU's name as its driver reports it, without the words that tell no two products apart."""
    return re.sub(r"NVIDIA |GeForce | Blackwell| Edition", "", gpu_name)


def _prefill_name(prefill: StatedPrefill) -> str:
    name = short_name(prefill.gpu_name) if prefill.gpu_name else gpu_type(prefill.gpu).title
    return f"{name} ({prefill.offer})" if prefill.offer else name


def _purpose(prefill: StatedPrefill) -> str:
    return f"for prefill at TP{prefill.tp}" if prefill.tp > 1 else "for prefill"
