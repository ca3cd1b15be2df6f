"""Turn a study and a machine into cells and layouts. The playbooks and the runner both plan with this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from ..config.settings import Settings
from ..config.study import Study
from ..errors import InputError
from ..grouping import group
from ..records import keys
from . import cell_warnings, engine_choice, layout_choice, model_checks, teams, traffic_checks
from .entry import Entry, ShapeSource, entries, told_apart
from .job import Job
from .machine import Machine


@dataclass(frozen=True)
class Helpers:
    """The other hosts that a cell needs: any `count` of these."""

    hosts: Sequence[str]
    count: int


@dataclass(frozen=True)
class PlannedCell:
    jobs: Sequence[Job]  # more than one in a layout search, the most promising first
    problem: str | None = None  # why it does not fit
    impossible: bool = False  # on any machine, so that the study is at fault
    lacks_memory: bool = False  # that is the reason, and not the hosts' number or kind

    @property
    def job(self) -> Job:
        return self.jobs[0]

    @property
    def fits(self) -> bool:
        return self.problem is None

    @cached_property
    def reason(self) -> str | None:
        """The problem, with its remedy. Finding a layout that fits takes long, so it is done only where it is shown."""
        if self.lacks_memory and not _prefill_misfit(self.job):
            return f"{self.problem}. {layout_choice.way_to_fit(self.job)}"
        return self.problem

    @property
    def lacks_hosts(self) -> bool:
        return len(self.job.mates) < self.job.helpers

    @cached_property
    def warnings(self) -> list[str]:
        """They weigh every other layout, so they are worked out only where they are shown."""
        return list(cell_warnings.warnings(self.job)) if self.fits else []

    @property
    def helpers(self) -> Helpers | None:
        """None for a cell that one host serves alone."""
        job = self.job
        return Helpers([mate.host for mate in job.mates], job.helpers) if job.helpers else None

    @property
    def claim(self) -> str:
        """The same on hosts that would make the same runs, and so can share the cell."""
        return keys.digest([job.id for job in self.jobs])


def plan(
    study: Study, machine: Machine, shape_of: ShapeSource, folder: Path = Path(), others: Sequence[Machine] = ()
) -> list[PlannedCell]:
    """Plan a study's cells on a machine. A model's cells are next to each other, so that it is downloaded once.

    `folder` is the study's, where the relative paths that it names start. `others` are the sweep's other hosts.
    """
    stated = []
    for entry in entries(study, machine.gpu, Settings(**machine.type.settings), machine.variables, shape_of, folder):
        for layout in teams.stated_layouts(entry.settings, machine, entry.shape):
            job = Job(**vars(entry), machine=machine, layout=layout)
            stated.append(teams.with_others(job, others, partial(_settings_on, study, entry)))
    planned = map(_cell, told_apart(stated, lambda job: job.setup))
    cells = list({cell.claim: cell for cell in planned}.values())  # two entries may differ only on another GPU type
    runs = sum(traffic_checks.least_runs(cell.job.schedule, cell.job.load.capacity) for cell in cells if cell.fits)
    traffic_checks.refuse_too_many(runs, machine.host)
    return cells


def _settings_on(study: Study, entry: Entry, machine: Machine) -> Settings:
    of_study = study.layers(machine.gpu, entry.model, entry.variant)
    layers = [Settings(**machine.type.settings), *of_study, machine.variables]
    return engine_choice.settings_of(entry.model, machine.gpu, layers, entry.engine.name)


def refuse_bad_input(cells: Sequence[PlannedCell]) -> None:
    """Refuse a host's cells where the study or the inventory is at fault.

    That a model needs more memory, or a cell more machines, is an answer of the plan and no mistake.
    """
    for cell in cells:
        if cell.job.machine.type.device == "other":
            raise InputError(f"Host {cell.job.machine.host}: {_undriven(cell.job.machine)}")
    if impossible := [cell for cell in cells if cell.impossible]:
        lines = [_with_reasons("The study cannot be measured as it is written", impossible)]
        at_fault = {cell.job.model.id for cell in impossible}
        if any(cell.fits and cell.job.model.id not in at_fault for cell in cells):
            lines.append("To measure the other models as they are, choose them with --only (or rentbench_only).")
        raise InputError("\n".join(lines))
    if cells and not any(cell.fits or cell.lacks_memory or cell.lacks_hosts for cell in cells):
        reasons = _with_reasons(f"No cell of the study can run on host {cells[-1].job.machine.host}", cells)
        raise InputError(f"{reasons}\nChange the study, or use another host in its place.")


def refuse_unworkable(cells: Sequence[PlannedCell]) -> None:
    """Stop a sweep that could only waste rent, before anything is installed."""
    refuse_bad_input(cells)
    if cells and not any(cell.fits for cell in cells):
        raise InputError(_with_reasons("No cell of the study fits", cells))


def _with_reasons(opening: str, cells: Sequence[PlannedCell]) -> str:
    """List each reason once, with the first cell that has it."""
    lines = [f"{opening}:"]
    for reason, (first, *others) in group(cells, lambda cell: cell.reason).items():
        more = f", and {len(others)} more" if others else ""
        lines.append(f"  {first.job.label}{more}: {reason}")
    return "\n".join(lines)


def _cell(job: Job) -> PlannedCell:
    if job.machine.type.device == "other":
        return PlannedCell([job], _undriven(job.machine), impossible=True)
    jobs = layout_choice.candidates(job)
    job = jobs[0]
    if reason := _impossibility(job):
        return PlannedCell(jobs, reason, impossible=True)
    if reason := layout_choice.machine_misfit(job) or teams.misfit(job):
        return PlannedCell(jobs, reason)
    reason = _prefill_misfit(job) or (job.fit.misfit() if job.fit else None)
    return PlannedCell(jobs, reason, lacks_memory=bool(reason))


def _prefill_misfit(job: Job) -> str | None:
    reason = job.prefill.fit.misfit() if job.prefill and job.prefill.fit else None
    return reason and f"for the prefill {reason}. Raise prefill.tp"


def _undriven(machine: Machine) -> str:
    return (
        f"rentbench drives only NVIDIA's GPUs, and {machine.type.title} is not one. Run `vllm bench serve"
        " --save-result` there yourself, and give its files to `rentbench import`."
    )


def _refusal(job: Job) -> str | None:
    if "CUDA_VISIBLE_DEVICES" in job.settings.env and job.machine.type.device != "cpu":
        return "CUDA_VISIBLE_DEVICES would give every replica the same GPUs. Remove it from env, and set gpus instead."
    return job.engine.refusal(job.settings, job.layout, job.machine.type.device) or model_checks.impossibility(job)


def _impossibility(job: Job) -> str | None:
    return (
        engine_choice.impossibility(job.settings, job.layout.nodes)
        or teams.impossibility(job)
        or _refusal(job)
        or (job.prefill and _refusal(job.prefill))
        or traffic_checks.impossibility(job, job.schedule, job.server.options.context)
        or traffic_checks.exposure(job, job.server.args)
        or layout_choice.layout_flaw(job)
    )
