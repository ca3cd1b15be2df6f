"""What the studies of a results folder ask for today. The report ranks by it, and lists what is missing from it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import BeforeValidator, TypeAdapter

from .. import secrets
from ..config import documents
from ..config.model_shape import ModelShape
from ..config.settings import merge
from ..config.study import Study
from ..engines import client
from ..errors import InputError
from ..files import write_json
from ..protocol import wire
from ..records import notes, upgrade
from ..records.keys import digest
from ..records.record import Record, Setup
from ..records.results_folder import ResultsFolder
from ..records.tried import SETTINGS, Setting
from ..search.schedule import Schedule
from . import setting_choice
from .entry import ShapeSource
from .forecast import Forecast, forecast
from .job import Job
from .machine import HostVariables, Machine
from .plan import PlannedCell


class Planner(Protocol):
    def __call__(
        self, study: Study, machine: Machine, shape_of: ShapeSource, *, others: Sequence[Machine]
    ) -> list[PlannedCell]: ...


@dataclass(frozen=True)
class WantedSetup:
    setup: Setup
    schedule: Schedule
    signature: str  # the setup's key with any secret masked, which can be made again from this file
    forecast: Forecast | None = None  # of its ranked run, for the report to check
    ruled_out: tuple[Setting, ...] = ()  # the settings that --tune may not add to it


@dataclass(frozen=True)
class WantedCell:
    """One host's plan for one cell: an entry of plan.json."""

    study: str  # its name
    edition: str  # a hash of the study's content and traffic, as of the last check of this entry
    layouts: list[WantedSetup]  # more than one in a layout search
    probed: bool  # until then, the GPUs' exact name and so the keys are a guess
    # With these the cell can be planned again when the study changes, though the host is long gone.
    machine: dict[str, Any] | None  # None for a server at a URL
    shape: ModelShape | None
    withdrawn: bool = False  # the study no longer leads to these setups
    mates: list[dict[str, Any]] = field(default_factory=list)  # like `machine`, where the cell needs a team
    flags: dict[str, Any] | None = None  # for a server at a URL, in place of a machine's variables, if they are known

    @property
    def setups(self) -> list[Setup]:
        return [layout.setup for layout in self.layouts]

    @property
    def first(self) -> Setup:
        return self.layouts[0].setup


_STORED = TypeAdapter(list[Annotated[WantedCell, BeforeValidator(upgrade.wanted_cell)]])


def read(folder: Path) -> list[WantedCell]:
    return notes.read(folder / notes.WANTED, _STORED)


def change(results: ResultsFolder, changed: Callable[[Sequence[WantedCell]], list[WantedCell]]) -> None:
    with results.locked():
        write_json(results.folder / notes.WANTED, [wire.encode(cell) for cell in changed(read(results.folder))])


def of(cell: PlannedCell, name: str, edition: str, *, probed: bool) -> WantedCell:
    job = cell.job
    layouts = list(map(_wanted, cell.jobs))
    mates = [_described(mate) for mate in job.mates if job.helpers]
    return WantedCell(name, edition, layouts, probed, _described(job.machine), job.shape, mates=mates)


def _described(machine: Machine) -> dict[str, Any]:
    described = {one.name: getattr(machine, one.name) for one in fields(machine) if one.name != "uuids"}
    return described | {"variables": secrets.hide_in(merge([machine.variables]))}


def _restored(described: dict[str, Any]) -> Machine:
    return replace(Machine(**described), variables=documents.check(described["variables"], HostVariables, "plan.json"))


def updated(
    stored: Sequence[WantedCell], planned: Sequence[WantedCell], study: Study, inventory: Collection[str], plan: Planner
) -> list[WantedCell]:
    """Merge a host's new plan into the stored one.

    A new plan for a cell replaces the host's last, and those of hosts that have left the inventory. Other cells stay
    for as long as the study still leads to them. So `--only`, or an inventory with one GPU type of several, takes
    nothing away from the report. Nor does a sweep that lacks the other hosts of a cell's team.
    """
    name, host, edition = planned[0].study, planned[0].first.host, planned[0].edition
    teams = {_before_probe(old.first) for old in stored if old.mates and old.study == name}
    planned = [new for new in planned if len(new.mates) >= new.first.helpers or _before_probe(new.first) not in teams]
    cells = {new.first.cell_key for new in planned if new.probed}
    guesses = {_before_probe(new.first) for new in planned}

    def is_replaced(old: WantedCell) -> bool:
        same_cell = old.first.cell_key in cells if old.probed else _before_probe(old.first) in guesses
        return old.study == name and same_cell and (old.first.host == host or old.first.host not in inventory)

    kept = (old for old in stored if not is_replaced(old))
    checked = [
        _checked(old, study, edition, plan) if old.study == name and old.edition != edition else old for old in kept
    ]
    return [*checked, *planned]


def as_last_probed(machine: Machine, stored: Sequence[WantedCell], records: Sequence[Record]) -> Machine:
    """Give a machine the GPUs that a host of its type was last found to have. Their exact name is in every key."""
    found = [cell.machine for cell in stored if cell.machine and cell.probed and cell.first.gpu == machine.gpu]
    if found:
        last = next((one for one in found if one["host"] == machine.host), found[-1])
        probed = {name: last[name] for name in ("gpu_name", "memory_mib", "nvlink", "shm_mib")}
        return replace(machine, count=machine.count or last["count"], **probed)
    named = [record for record in records if record.gpu == machine.gpu and record.gpu_name]
    if not named:
        return machine
    latest = max(named, key=lambda record: (record.host == machine.host, record.started_at or ""))
    machine = replace(machine, gpu_name=latest.gpu_name)
    return replace(machine, memory_mib=machine.type.memory_mib, nvlink=machine.type.nvlink)


def _checked(old: WantedCell, study: Study, edition: str, plan: Planner) -> WantedCell:
    """Plan an entry again under an edited study. It takes on the new objective, or is withdrawn."""
    if old.machine is None:
        return old
    try:
        mates = list(map(_restored, old.mates))
        cells = plan(only_model(study, old), _restored(old.machine), lambda *_: old.shape, others=mates)
    except InputError:
        return unplanned(old, old.machine.get("variables", {}), edition)
    return renewed(old, [_wanted(job) for cell in cells for job in cell.jobs], edition)


def only_model(study: Study, old: WantedCell) -> Study:
    return study.model_copy(update={"models": [one for one in study.models if one.id == old.first.model]})


def unplanned(old: WantedCell, variables: Mapping[str, Any], edition: str) -> WantedCell:
    """Withdraw an entry that cannot be planned any more, unless `--set` gave it a file, which may only have moved."""
    return old if variables.get("workload", {}).get("path") else renewed(old, [], edition)


def renewed(old: WantedCell, planned: Sequence[WantedSetup], edition: str) -> WantedCell:
    """Return an entry as the edited study has it, or withdrawn if none of its setups is `planned` any more."""
    # A stored signature may have masked less than today's would, and is then the key of what is planned.
    new = {key: one for one in planned for key in (one.setup.setup, one.signature)}
    layouts = [_under_key(new.get(one.signature, one), one.setup.setup) for one in old.layouts]
    # A plan of an older method may have keys that are no longer made, whatever the study says.
    withdrawn = new.keys().isdisjoint(one.signature for one in old.layouts) and not upgrade.is_outdated(old.first)
    return replace(old, edition=edition, layouts=layouts, withdrawn=withdrawn)


def _under_key(one: WantedSetup, key: str) -> WantedSetup:
    return replace(one, setup=one.setup.model_copy(update={"setup": key}), schedule=replace(one.schedule, setup=key))


def _wanted(job: Job) -> WantedSetup:
    # While the model's config is out of reach, it is not known what suits it.
    ruled_out = tuple(setting for setting in SETTINGS if job.shape and not setting_choice.suits(setting, job))
    return WantedSetup(job.setup, job.schedule, _masked(job).setup.setup, _forecast(job), ruled_out)


def _forecast(job: Job) -> Forecast | None:
    """Return a job's forecast, unless the study holds its load down or the planner knows too little of its server."""
    schedule = job.schedule
    seeks_capacity = schedule.is_search or not (schedule.rate or schedule.objective)
    is_modelled = job.engine.has_limits and not job.prefill and not (job.shape and job.shape.is_guessed)
    return forecast(job) if seeks_capacity and is_modelled and not client.pacing(job.settings.client_args) else None


def _masked(job: Job) -> Job:
    given = job.settings.model_dump(include={"server_args", "client_args", "env", "command"})
    masked = secrets.hide_in(given)
    if masked == given and not job.prefill:
        return job
    return replace(job, settings=job.settings.model_copy(update=masked), prefill=job.prefill and _masked(job.prefill))


def edition_of(study: Study, setups: Iterable[Setup]) -> str:
    """Return a hash that changes with the study, and with the traffic files of the setups that it leads to."""
    files = sorted({setup.workload.traffic.content for setup in setups if setup.workload.traffic})
    return digest(study.model_dump_json(exclude_unset=True, exclude={"prices", "on_finish", "estimates"}), *files)


def _before_probe(setup: Setup) -> tuple[object, ...]:
    """Return the parts of a cell that a probe cannot change."""
    return setup.gpu, setup.offer, setup.model, setup.variant, setup.engine, setup.workload, bool(setup.prefill)
