"""A plan, for people and as JSON."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ..plugins.plugin_utils.capacity.fit import Fit
from ..plugins.plugin_utils.config.model_shape import ModelShape
from ..plugins.plugin_utils.config.offers import offer_id
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.planning import estimate, setting_choice
from ..plugins.plugin_utils.planning.estimate import Experience, Span, time_range
from ..plugins.plugin_utils.planning.machine import misspelt_gpus, unmatched_products
from ..plugins.plugin_utils.planning.plan import PlannedCell, refuse_bad_input
from ..plugins.plugin_utils.records.trial import Trial
from ..plugins.plugin_utils.records.tried import TITLES
from ..plugins.plugin_utils.scheduling import time_left
from ..plugins.plugin_utils.scheduling.host_plan import HostPlan
from ..plugins.plugin_utils.text import dollars, duration


@dataclass(frozen=True)
class HostGroup:
    """Hosts with the same cells, which share them."""

    sweep: HostPlan
    hosts: list[str]

    @cached_property
    def trials(self) -> Sequence[Trial]:
        return self.sweep.progress().trials

    @cached_property
    def resumed(self) -> HostPlan:
        """The plan that the results folder's runs belong to."""
        return self.sweep.as_last_probed()

    @cached_property
    def experience(self) -> Experience:
        return time_left.experience_of(self.resumed.cells, self.trials)

    @property
    def is_estimated(self) -> bool:
        return estimate.is_possible(self.sweep.cells[0].job)

    def cell_time(self, cell: PlannedCell) -> Span | None:
        """Estimate the time of all a cell's runs, whether or not some are made already."""
        return estimate.together(time_left.of_cell(cell, (), self.experience)) if self.is_estimated else None

    @property
    def download_gb(self) -> float:
        return _download_gb(self._fitting)

    @property
    def _fitting(self) -> list[PlannedCell]:
        return [cell for cell in self.sweep.served if cell.fits]

    def _on_each_machine(self, cells: Sequence[PlannedCell]) -> list[PlannedCell]:
        """Repeat each cell once for each of these hosts that it keeps busy."""
        return [cell for cell in cells for _ in range(self.sweep.places_in(cell))]

    def _time(self, cells: Sequence[PlannedCell], trials: Sequence[Trial]) -> Span | None:
        """Estimate the machine time, added up over the hosts. At best, only the first download is waited for."""
        if not self.is_estimated:
            return None
        if not cells:
            return Span()
        downloads = Span(
            estimate.downloading(_download_gb(cells[:1])).low, estimate.downloading(_download_gb(cells)).high
        ) * max(map(self.sweep.places_in, cells))
        downloads += estimate.pulling(cell.job for cell in cells) * len(self.hosts)
        cells = self._on_each_machine(cells)
        setting_up = sum([estimate.provisioning(self.sweep.machine.type.device)] * len(self.hosts), Span())
        return estimate.together([setting_up, downloads, *time_left.of_cells(cells, trials, self.experience)])

    @cached_property
    def time(self) -> Span | None:
        return self._time(self._fitting, ())

    @cached_property
    def time_left(self) -> Span | None:
        """For the runs that the results folder lacks, on hosts that are new."""
        return self._time(self.resumed.to_serve(), self.trials)

    def usd_per_hour(self, cell: PlannedCell | None) -> float | None:
        """Return the price of one of these hosts, or of all the machines that serve a cell."""
        own = self.sweep.usd_per_hour
        if not (own and cell and cell.helpers):
            return own
        theirs = self.sweep.of_host(cell.helpers.hosts[0]).usd_per_hour if cell.helpers.hosts else None
        return theirs and own + cell.helpers.count * theirs

    def usd(self, span: Span | None, cell: PlannedCell | None = None) -> list[float] | None:
        rate = self.usd_per_hour(cell)
        return [rate * seconds / 3600 for seconds in (span.low, span.high)] if rate and span else None

    def likely(self, span: Span | None, cell: PlannedCell | None = None) -> dict[str, float | None]:
        rate = self.usd_per_hour(cell)
        usd = rate * span.likely / 3600 if rate and span else None
        return {"likely_seconds": span.likely if span else None, "likely_usd": usd}


def _download_gb(cells: Sequence[PlannedCell]) -> float:
    return sum(download.size_gb for download in dict.fromkeys(cell.job.download for cell in cells))


def groups(sweeps: Sequence[HostPlan]) -> list[HostGroup]:
    _refuse_two_prices(sweeps)
    for sweep in sweeps:
        refuse_bad_input(sweep.served)
    found: dict[tuple[str, ...], list[HostPlan]] = {}
    for sweep in sweeps:
        found.setdefault(tuple(cell.claim for cell in sweep.cells), []).append(sweep)
    return [
        HostGroup(next((one for one in alike if one.price), alike[0]), [one.machine.host for one in alike])
        for alike in found.values()
    ]


def _refuse_two_prices(sweeps: Sequence[HostPlan]) -> None:
    """Refuse hosts of one offer that differ in price.

    A results folder has one price for each offer, at which all its runs are costed.
    """
    firsts: dict[str, HostPlan] = {}
    for sweep in (sweep for sweep in sweeps if sweep.price):
        first = firsts.setdefault(sweep.machine.priced_as(sweep.study), sweep)
        if first.price != sweep.price:
            raise InputError(
                f"Hosts of type {sweep.machine.gpu} have two prices: ${first.price:g} for {first.machine.host} and"
                f" ${sweep.price:g} for {sweep.machine.host}. Give them one price, or give each its own"
                " rentbench_offer. If they are different products, put each in its product's group."
            )


def _seconds(span: Span | None) -> list[float] | None:
    return [span.low, span.high] if span else None


def _sequences(fit: Fit | None) -> int | None:
    """A stand-in for an unknown shape says nothing of the cache that is worth showing."""
    return fit.sequences if fit and not fit.shape.is_guessed else None


def _cell_json(group: HostGroup, cell: PlannedCell) -> dict[str, Any]:
    job, time = cell.job, group.cell_time(cell)
    return job.setup.cell | {
        "hosts": group.hosts,
        "offer": job.machine.offer,
        "engine": job.engine.name,
        "workload": job.settings.workload.model_dump(),
        "settings": job.setup.settings,
        "fits": cell.fits,
        "fit_checked": bool(job.fit and not job.fit.unchecked),
        "reason": cell.reason,
        **job.setup.layout.model_dump(),
        "prefill": job.setup.prefill and job.setup.prefill.model_dump(exclude={"gpu_name"}),
        "idle_gpus": job.layout.idle_gpus,
        "layouts": [other.setup.layout.model_dump() for other in cell.jobs],
        "expected_settings": setting_choice.expected(job) if cell.fits else [],
        "concurrency": job.settings.concurrency,
        "rate": job.schedule.rate,
        "kv_cache_tokens": job.fit and job.fit.kv_tokens,
        "sequences": _sequences(job.fit),
        "download_gb": job.download.size_gb,
        "weights_missing": bool(job.shape and job.shape.weights_missing),
        "usd_per_gpu_hour": group.sweep.price,
        "seconds": time and [round(time.low), round(time.high)],
        "usd": group.usd(time, cell),
        **group.likely(time, cell),
        "measure": job.measure,
        "warnings": list(cell.warnings),
    }


def _again_json(group: HostGroup) -> dict[str, Any] | None:
    again = group.sweep.remeasuring()
    if again is None:
        return None
    return {"cells": again.labels, "seconds": _seconds(again.time), "usd": group.usd(again.time)}


def print_json(sweeps: Sequence[HostPlan]) -> None:
    planned = groups(sweeps)
    totals = [
        {"hosts": g.hosts, "download_gb": g.download_gb, "seconds": _seconds(g.time), "usd": g.usd(g.time)}
        | {"seconds_left": _seconds(g.time_left), "usd_left": g.usd(g.time_left)}
        | g.likely(g.time)
        | {"measured_again": _again_json(g)}
        for g in planned
    ]
    cells = [_cell_json(group, cell) for group in planned for cell in group.sweep.cells]
    print(json.dumps({"cells": cells, "totals": totals, "assumptions": estimate.ASSUMPTIONS}, indent=2))


def _rent(group: HostGroup, span: Span | None) -> str:
    usd = group.usd(span)
    cost = " to ".join(map(dollars, usd)) if usd else "an unknown cost"
    return f"{time_range(span)} of rent, {cost}"


def _likely(group: HostGroup) -> str:
    seconds, usd = group.likely(group.time).values()
    return f" Likely: {duration(seconds or 0)}{f', {dollars(usd)}' if usd else ''}."


def _estimates(group: HostGroup) -> list[str]:
    if not any(cell.fits for cell in group.sweep.served):
        return ["No cell fits, so there is nothing to rent."]
    if not group.is_estimated:
        needed = f"the memory_mib, bandwidth_gb_s and tflops of {group.sweep.machine.gpu}"
        return [f"{group.download_gb:,.1f} GB to download. There is no estimate of time or cost without {needed}."]
    lines = [f"Estimate: {group.download_gb:,.1f} GB to download, {_rent(group, group.time)}.{_likely(group)}"]
    if group.experience.runs:
        left = _rent(group, group.time_left) if group.resumed.to_serve() else "nothing"
        lines.append(f"Left, at the speed of the runs in {group.sweep.results.folder}: {left}.")
    return lines


def show(sweeps: Sequence[HostPlan]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for group in groups(sweeps):
        sweep, machine = group.sweep, group.sweep.machine
        price = f"${sweep.price:.3g} per GPU-hour" if sweep.price else "no price (set rentbench_price)"
        source = machine.type.source_of(sweep.price) if not machine.variables.price else None
        count = machine.count or "a number (set rentbench_gpu_count)"
        offer = offer_id(machine.gpu, machine.offer)
        console.print(
            f"{', '.join(group.hosts)}: {count} × {offer} at {price}{f', {source}' if source else ''}", style="bold"
        )
        console.print(_table(group))
        for line in dict.fromkeys(filter(None, map(_traffic_line, sweep.cells))):
            console.print(line, soft_wrap=True)
        for cell in sweep.assisted:
            console.print(f"It also does the prefill for {cell.job.name} on {cell.job.machine.gpu}.", soft_wrap=True)
        for note in _notes(sweep, {other.machine.gpu for other in sweeps}):
            console.print(note, soft_wrap=True)
        if again := sweep.remeasuring():
            console.print(f"! {again.notice}", soft_wrap=True)
        console.print("\n".join(_estimates(group)) + "\n", soft_wrap=True)
    console.print(estimate.ASSUMPTIONS, style="dim")


def _table(group: HostGroup) -> Table:
    figures = (Column(name, justify="right") for name in ("KV seqs", "Model GB", "Time"))
    table = Table(
        Column("Model", overflow="fold"), Column("GPUs", justify="right"), "Layout", *figures, box=box.SIMPLE_HEAD
    )
    table.pad_edge = table.show_edge = False
    for cell in group.sweep.cells:
        job = cell.job
        sequences = _sequences(job.fit)
        about = "~" if job.fit and job.fit.unchecked else ""
        prefill = [job.setup.prefill.label] if job.setup.prefill else []
        tried = [f"+ {TITLES[setting]}" for setting in setting_choice.expected(job)] if cell.fits else []
        verdict = "no fit" if cell.lacks_memory else "skipped"
        table.add_row(
            _name(cell),
            str(job.setup.gpus),
            "\n".join([*(str(one.layout) for one in cell.jobs), *prefill, *tried]) if cell.fits else verdict,
            f"{about}{sequences:,}" if sequences and cell.fits else "",
            _size(job.shape),
            time_range(group.cell_time(cell)) if cell.fits else "",
        )
    return table


def _size(shape: ModelShape | None) -> str:
    if shape is None or shape.is_unknown:
        return "?"
    return f"{'~' if shape.weights_missing else ''}{shape.size_gb:,.1f}"


def _traffic_line(cell: PlannedCell) -> str:
    traffic = cell.job.traffic
    return f"{Path(traffic.source.path).name} is {traffic.workload.label}." if traffic else ""


def _name(cell: PlannedCell) -> str:
    """Return a cell's name without the model's owner."""
    owner, slash, _ = cell.job.model.id.rpartition("/")
    return cell.job.name.removeprefix(owner + slash)


def _notes(sweep: HostPlan, in_use: set[str]) -> list[str]:
    """List a host's warnings.

    A note that a model's variants share is given once, and so is one that all cells share.
    """
    cells_of: dict[str, dict[str, None]] = defaultdict(dict)
    named = [(f"{cell.job.model.id.rpartition('/')[2]} on {cell.job.setup.gpus}", cell) for cell in sweep.cells]
    for name, cell in named:
        for note in cell.warnings if cell.fits else [f"Skipped, since {cell.reason}."]:
            cells_of[note][name] = None
    lines = misspelt_gpus(sweep.study, in_use) + unmatched_products(sweep.study, in_use)
    for note, names in cells_of.items():
        lines += [note] if 1 < len(names) == len(dict(named)) else [f"{name}: {note}" for name in names]
    return [f"! {line}" for line in lines]
