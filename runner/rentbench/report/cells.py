"""Runs grouped into cells, with each cell's best point chosen."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..analysis.findings import Assessment
from ..analysis.findings.probes import probe_disagrees, unsaturated_by_probes
from ..analysis.findings.shortfalls import unsaturated
from ..analysis.findings.traffic import OUTSIDE_LIMITS, rate_unsaturated
from ..analysis.pricing.in_force import offer_of
from ..analysis.pricing.tariffs import Tariff
from ..analysis.runs import Run
from ..analysis.runs.imported import row_names
from ..plugins.plugin_utils.config import distinctions
from ..plugins.plugin_utils.config.catalogue import gpu_type
from ..plugins.plugin_utils.config.offers import name_of
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.record import Record, StatedPrefill
from ..plugins.plugin_utils.records.validity import Status
from ..plugins.plugin_utils.search import probe_curve
from ..plugins.plugin_utils.search.probe_curve import Sustained
from ..plugins.plugin_utils.text import one_line
from .points import Point, drift_between, fastest
from .quality import Quality


@dataclass(frozen=True, eq=False)
class Cell:
    product: str  # such as "B200"
    particulars: str  # any settings that tell it from another row
    runs: list[Run]  # all of them, oldest first
    points: list[Point]  # from the usable ones
    probes: Sequence[Run] = ()  # its valid load probes
    objectives: Sequence[dict[str, float]] = ()  # one for each results folder that has one, the latest last
    offer: str = ""
    owned: bool = False
    lender: "Cell | None" = None  # whose runs these are, if its offer has none
    quality: Quality | None = None  # of a build in a family

    @cached_property
    def kind(self) -> str:
        """The label without the number of GPUs."""
        return self._named(self.record.prefill)

    @property
    def label(self) -> str:
        return f"{self.record.gpus} × {self.kind}"

    @property
    def machine_label(self) -> str:
        """The label without a separate prefill, which one variant may have and another lack."""
        return f"{self.record.gpus} × {self._named(None)}"

    def _named(self, prefill: StatedPrefill | None) -> str:
        name, nodes, added = name_of(self.offer), self.record.layout.nodes, ""
        marks = ["borrowed runs"] * bool(self.lender) + [f"{nodes} machines"] * (nodes > 1)
        if prefill:
            purpose = "for prefill" + f" at TP{prefill.tp}" * (prefill.tp > 1)
            if self.record.foreign_prefill:
                added = f" + {prefill.gpus} × {_prefill_name(prefill)} {purpose}"
            else:
                marks.append(f"{prefill.gpus} {purpose}" + " on another machine" * prefill.own_machine)
        note = ", ".join(filter(None, (name, "owned" * (self.owned and "own" not in name), *marks, self.particulars)))
        return one_line((f"{self.product} ({note})" if note else self.product) + added)

    @cached_property
    def tariff(self) -> Tariff:
        return Tariff.of(self.record, self.offer)

    @property
    def is_degraded(self) -> bool:
        return bool(self.quality and self.quality.is_worse)

    @property
    def objective(self) -> dict[str, float]:
        return self.objectives[-1] if self.objectives else {}

    @property
    def record(self) -> Record:
        """The latest, which has the study's present baseline."""
        return self.runs[-1].record

    @property
    def pacing(self) -> str:
        return self.runs[-1].pacing

    @cached_property
    def best(self) -> Point | None:
        """At rates, the highest that it serves within its objective, since a search looks for nothing else."""
        served = self.best_within(self.objective) if self.record.rate else None
        return served or fastest(self.points)

    def best_within(self, objective: Mapping[str, float]) -> Point | None:
        return fastest(point for point in self.points if point.meets(objective))

    def nearest(self, objective: Mapping[str, float]) -> Point | None:
        """The point that misses the objective by the least."""
        return min(self.points, key=lambda p: (not p.kept_up, p.excess(objective), p.load or 0), default=None)

    @cached_property
    def curve(self) -> dict[float, Point]:
        """The best point's setup, by rising load."""
        setup = self.best.record.setup if self.best else None
        points = sorted((p for p in self.points if p.record.setup == setup), key=lambda point: point.output_tok_s)
        return dict(sorted({p.load: p for p in points if p.load}.items()))

    @property
    def failed_above(self) -> str:
        """The lowest load beyond the curve that was tried and gave no usable run, if there is one."""
        if not (self.best and self.curve):
            return ""
        tried = (run.record for run in self.runs if run.record.setup == self.best.record.setup)
        loads = {record.concurrency or record.rate: record.load for record in tried if record.rate != "recorded"}
        top = max([*self.curve, *(point.concurrency for point in self.probed.get(self.best.record.setup, ()))])
        beyond = [load for load in loads if isinstance(load, int | float) and load > top]
        return loads[min(beyond)] if beyond else ""

    @cached_property
    def probed(self) -> dict[str, list[Sustained]]:
        """What the load probes found, by setup."""
        by_setup = group((probe.record for probe in self.probes), lambda record: record.setup)
        return {
            setup: probe_curve.curve((r.concurrency or 0, r.evidence.reading) for r in records if r.evidence.reading)
            for setup, records in by_setup.items()
        }

    def sustained(self, record: Record) -> Sustained | None:
        """What the load probes found in a run's layout, at its concurrency."""
        return next((one for one in self.probed.get(record.setup, ()) if one.concurrency == record.concurrency), None)

    @cached_property
    def assessment(self) -> Assessment:
        """Of the best point and the curve through it; of every run, in a cell that has no usable one."""
        if self.best is None:
            return Assessment.merge(run.assessment for run in self.runs)
        around = self._above(self.best) if self.best.record.rate else self._along_curve(self.best)
        return Assessment.merge([self.best.assessment, around, self._between_sweeps(self.best)])

    def _along_curve(self, best: Point) -> Assessment:
        if probed := self.probed.get(best.record.setup):
            agreement = probe_disagrees(best.output_tok_s, self.sustained(best.record))
            return Assessment.of({"unsaturated": unsaturated_by_probes(probed), "probe-disagrees": agreement})
        tried = max(run.record.concurrency or 0 for run in self.runs if run.record.setup == best.record.setup)
        rates = {int(concurrency): point.output_tok_s for concurrency, point in self.curve.items()}
        backlog = bool(rates) and all(run.record.evidence.backlog for run in self.curve[max(rates)].runs)
        return Assessment.of({"unsaturated": unsaturated(rates, tried, backlog=backlog)})

    def _between_sweeps(self, best: Point) -> Assessment:
        """Two sweeps may share no load, and the faster one's answer would then hide the other's."""
        parts = group((part for point in self.points for part in point.by_folder), lambda part: part.runs[0].folder)
        searched, answers = {probe.folder for probe in self.probes}, []
        for folder, own in parts.items():
            served = [part for part in own if not part.record.rate or part.meets(self.objective)]
            loads = [part.load or 0 for part in own]
            had_its_chance = min(loads) <= (best.load or 0) <= max(loads) or len(served) < len(own)
            if (had_its_chance or folder in searched) and (answer := fastest(served)):
                answers.append(answer)
        found = (drift_between(answers) if answers else None, *(point.drift for point in self.curve.values()))
        return Assessment.of({"repeats-disagree": next(filter(None, found), Status.CLEAR)})

    def _above(self, best: Point) -> Assessment:
        """The next higher rate is what limits the answer, so whatever else held that run back is said of the cell."""
        own = group((run for run in self.runs if run.record.setup == best.record.setup), lambda run: run.record.rate)
        missed = min((rate for rate in own if isinstance(rate, float) and rate > (best.load or 0)), default=0)
        found = Assessment.merge(run.assessment for run in own.get(missed, ())).findings
        limits = {name: found[name] for name in OUTSIDE_LIMITS if name in found}
        room = rate_unsaturated(best.record.rate or 0, bool(missed) or not best.meets(self.objective))
        return Assessment.of({"unsaturated": room, **limits})


def build_cells(
    runs: Sequence[Run],
    include_invalid: bool,
    probes: Sequence[Run] = (),
    objective: dict[str, float] | None = None,
    owned: Collection[str] = (),
) -> list[Cell]:
    """A row is one exact product, count and offer under one set of stated settings, in whatever layouts.

    An `objective` replaces the studies'. `owned` has the offers that are owned.
    """
    groups, probes_by_row = list(group(runs, _row).values()), group(probes, _row)
    records, telling = [members[0].record for members in groups], _telling_settings([one[0] for one in groups])
    cells = []
    for members in groups:
        first, offer = members[0], offer_of(members[0].record)
        usable = [run for run in members if run.metrics.output_tok_s and (include_invalid or run.verdict != "invalid")]
        repeats = group(usable, lambda run: _point_key(run.record)).values()
        points = [Point(alike, Tariff.of(first.record).key) for alike in repeats]
        names = _names(first.record, records, telling[question(first)])
        objectives = [objective] if objective else _objectives(members)
        cells.append(
            Cell(*names, members, points, probes_by_row.get(_row(first), ()), objectives, offer, offer in owned)
        )
    return in_order(cells)


def in_order(cells: Iterable[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: (cell.record.model.lower(), cell.record.gpu, cell.record.gpus, cell.label))


def _objectives(runs: Sequence[Run]) -> list[dict[str, float]]:
    """A folder's latest run has the objective that its study has today."""
    latest_first = group(reversed(runs), lambda run: run.folder).values()
    return [own[0].record.objective for own in reversed(latest_first) if own[0].record.objective]


def _row(run: Run) -> Hashable:
    return question(run), _hardware(run.record), _settings(run.record)


def question(run: Run) -> Hashable:
    return run.record.model, run.record.workload, run.record.variant, run.pacing


def _hardware(record: Record) -> Hashable:
    return record.gpu, record.gpu_name, record.gpus, record.offer, record.origin, record.layout.nodes, record.prefill


def _settings(record: Record) -> Hashable:
    return tuple(row_names(record)) if record.origin == "imported" else frozenset((record.settings or {}).items())


def _telling_settings(firsts: Sequence[Run]) -> dict[Hashable, dict[str, None]]:
    """For each question, the settings in which two rows on the same hardware differ."""
    telling: dict[Hashable, dict[str, None]] = defaultdict(dict)
    for (asked, _), alike in group(firsts, lambda run: (question(run), _hardware(run.record))).items():
        telling[asked] |= dict.fromkeys(distinctions.differing([run.record.settings or {} for run in alike]))
    return telling


def _point_key(record: Record) -> Hashable:
    """Other people's runs can differ tenfold in length, and a short one is no repeat of a long one."""
    return record.setup, record.concurrency, record.rate, record.num_prompts if record.origin == "imported" else None


def _names(record: Record, everyone: Sequence[Record], telling: Iterable[str]) -> tuple[str, str]:
    """A cell's product and particulars."""
    kind = gpu_type(record.gpu)
    name = kind.title
    if record.gpu_name and (kind.device == "cuda" or len({r.gpu_name for r in everyone if r.gpu == record.gpu}) > 1):
        name = _short(record.gpu_name)
    if record.origin == "imported":
        note = ", ".join(["imported"] * any(other.origin == "measured" for other in everyone) + row_names(record))
    else:
        names = dict.fromkeys(["url", *telling] if record.evidence.server else telling)
        note = distinctions.label(record.settings or {}, names)
    return name, note


def _prefill_name(prefill: StatedPrefill) -> str:
    name = _short(prefill.gpu_name) if prefill.gpu_name else gpu_type(prefill.gpu).title
    return f"{name} ({prefill.offer})" if prefill.offer else name


def _short(gpu_name: str) -> str:
    return re.sub(r"NVIDIA |GeForce | Blackwell| Edition", "", gpu_name)
