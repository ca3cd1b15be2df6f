"""Turn a study and a machine into cells and layouts. The playbooks and the runner both plan with this."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from pydantic import ValidationError

from ..config import distinctions, passages
from ..config.model_shape import ModelShape
from ..config.settings import Settings, resolve
from ..config.study import Model, Study
from ..config.traffic import workloads
from ..engines.vllm.options import from_flags
from ..errors import InputError, suggest
from ..records import keys
from . import cell_warnings, layout_choice, rate_time, teams, traffic_checks
from .job import Job
from .machine import Machine
from .method import CURRENT, Method

MAX_RUNS = 10_000

ShapeSource = Callable[[str, str], ModelShape | None]


@dataclass(frozen=True)
class Helpers:
    """The other hosts that a cell needs: any `count` of these."""

    hosts: Sequence[str]
    count: int


@dataclass(frozen=True)
class PlannedCell:
    jobs: Sequence[Job]  # more than one in a layout search, the most promising first
    reason: str | None = None  # why it does not fit
    impossible: bool = False  # on any machine, so that the study is at fault
    warnings: Sequence[str] = ()

    @property
    def job(self) -> Job:
        return self.jobs[0]

    @property
    def fits(self) -> bool:
        return self.reason is None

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
    study: Study,
    machine: Machine,
    shape_of: ShapeSource,
    method: Method = CURRENT,
    stored_setups: frozenset[str] = frozenset(),
    folder: Path = Path(),
    others: Sequence[Machine] = (),
) -> list[PlannedCell]:
    """A model's cells are next to each other, so that it is downloaded once and can then make way.

    `folder` is the study's, where the relative paths that it names start. `others` are the sweep's other hosts.
    """
    stated = []
    variants = list(study.variants) or [""]
    text = passages.read(folder / Path(study.perplexity_text or passages.SHIPPED).expanduser())
    for model, variant in product(_chosen(study, machine.variables.only), variants):
        settings_on = partial(_settings, study, model, variant)
        settings = settings_on(machine)
        shape = shape_of(model.id, model.revision)
        traffic = _traffic(settings, shape, Path() if machine.variables.workload.path else folder)
        settings = settings.model_copy(update={"workload": traffic.workload}) if traffic else settings
        for layout in teams.stated_layouts(settings, machine, shape):
            baseline = len(variants) > 1 and variant == variants[0]
            job = Job(machine, model, shape, variant, baseline, settings, layout, method, stored_setups)
            job = replace(job, traffic=traffic, passages=text if model.family else ())
            stated.append(teams.with_others(job, others, settings_on))
    cells = _without_twins([_cell(job) for job in _told_apart(stated)])
    if sum(_least_runs(cell.job) for cell in cells if cell.fits) > MAX_RUNS:
        raise InputError(
            f"The study asks {machine.host} for more than {MAX_RUNS:,} runs. Lower repeats or conversations."
        )
    return cells


def _settings(study: Study, model: Model, variant: str, machine: Machine) -> Settings:
    layers = Settings(**machine.type.settings), *study.layers(machine.type_id, model, variant), machine.variables
    try:
        return resolve(layers)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"The settings of {model.id} on {machine.gpu} disagree. {problem}") from None


def _without_twins(cells: Sequence[PlannedCell]) -> list[PlannedCell]:
    """Two entries of a model may differ only on another GPU type."""
    return list({cell.claim: cell for cell in cells}.values())


def _traffic(settings: Settings, shape: ModelShape | None, folder: Path) -> workloads.ReadTraffic | None:
    if settings.workload.kind != "file":
        return None
    context = int(from_flags(settings.server_args).context or (shape and shape.context) or 0)
    most = workloads.MAX_REPLAYED + 1 if settings.num_prompts == "auto" else settings.num_prompts
    return workloads.read(
        settings.workload, folder, context or None, replayed=most if settings.rate == "recorded" else None
    )


def _told_apart(jobs: Sequence[Job]) -> Iterator[Job]:
    """Where a study lists one model twice, each entry is named by the settings that differ."""
    alike = defaultdict(list)
    for job in jobs:
        alike[job.cell_key].append(job.described)
    names = {cell: distinctions.differing(described) for cell, described in alike.items()}
    return (replace(job, distinction=distinctions.label(job.described, names[job.cell_key])) for job in jobs)


def _least_runs(job: Job) -> int:
    if job.schedule.rate:
        return rate_time.run_count(job)
    return sum(map(job.schedule.runs_at, job.schedule.concurrency or [job.capacity]))


def refuse_unworkable(cells: Sequence[PlannedCell]) -> None:
    """Stop a sweep that could only waste rent, before anything is installed."""
    for machine in (cell.job.machine for cell in cells if cell.job.machine.type.device == "other"):
        raise InputError(f"Host {machine.host}: {_undriven(machine)}")
    if problems := [cell for cell in cells if cell.impossible] or (cells if not any(c.fits for c in cells) else []):
        opening = "The study has a layout that cannot work" if problems[0].impossible else "No cell of the study fits"
        raise InputError("\n".join([f"{opening}:", *(f"  {cell.job.label}: {cell.reason}" for cell in problems)]))


def _chosen(study: Study, only: str | list[str]) -> list[Model]:
    """The models whose ids contain one of the words."""
    words = [only] if isinstance(only, str) else only
    for word in words:
        if not any(word.lower() in model.id.lower() for model in study.models):
            raise InputError(f"No model of the study matches {word!r}. {suggest(word, {m.id for m in study.models})}")
    return [model for model in study.models if any(word.lower() in model.id.lower() for word in words or [""])]


def _cell(job: Job) -> PlannedCell:
    if job.machine.type.device == "other":
        return PlannedCell([job], _undriven(job.machine), impossible=True)
    jobs = layout_choice.candidates(job)
    job = jobs[0]
    if reason := _impossibility(job):
        return PlannedCell(jobs, reason, impossible=True)
    if reason := layout_choice.machine_misfit(job) or teams.misfit(job):
        return PlannedCell(jobs, reason)
    # An older method's folder may have runs of a layout that its own estimate admitted.
    if job.fit and (reason := job.fit.misfit()) and not (job.first_fit and job.first_fit.fits):
        return PlannedCell(jobs, f"{reason}. {layout_choice.way_to_fit(job)}")
    return PlannedCell(jobs, warnings=list(cell_warnings.warnings(job)))


def _undriven(machine: Machine) -> str:
    return (
        f"rentbench drives only NVIDIA's GPUs, and {machine.type.title} is not one. Run `vllm bench serve"
        " --save-result` there yourself, and give its files to `rentbench import`."
    )


def _impossibility(job: Job) -> str | None:
    workload, context = job.settings.workload, job.options.context
    if context and context < workload.longest:
        return f"The workload's {workload.longest:,} tokens exceed the context of {context:,.0f}. Shorten it."
    if workload.kind == "multi-turn" and job.settings.client == "python":
        return "vLLM's Python client has no multi-turn mode. Set client to auto."
    if job.settings.routing == "sticky" and workload.kind != "multi-turn":
        return f"Sticky routing has no effect on a {workload.kind} workload. Remove routing, or use multi-turn."
    prompts, highest = job.schedule.num_prompts, max(job.schedule.concurrency, default=0)
    if prompts and prompts < highest:
        return f"{prompts} prompts can never reach a concurrency of {highest}. Raise the number, or set it to auto."
    return traffic_checks.impossibility(job) or teams.impossibility(job) or layout_choice.layout_flaw(job)
