"""A job: one entry of a study in one layout on one machine, which is served once and measured at every load."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property

from ..capacity.fit import Fit
from ..capacity.layout import Layout
from ..config import distinctions, flags
from ..records import keys
from ..records.record import Setup, StatedLayout, StatedPrefill
from ..records.tried import Setting, Tried
from ..search.schedule import Schedule, concurrency_limit
from . import engine_choice
from .download import Download
from .entry import Entry
from .expected_load import ExpectedLoad
from .kv_memory import KvMemory
from .machine import Machine
from .server import Handover, Server


@dataclass(frozen=True, kw_only=True)
class Job(Entry):
    machine: Machine
    layout: Layout
    prefill: "Job | None" = None  # the separate replicas that read the prompts, as a job on their own machine
    handover: Handover = "none"
    mates: tuple[Machine, ...] = ()  # the other hosts that could be in its team
    setting: Setting | None = None  # that --tune tries with this job
    base: "Job | None" = None  # the job that it adds the setting to

    def with_setting(self, setting: Setting) -> "Job":
        server_args = self.settings.server_args | self.server.flags_for(setting)
        settings = self.settings.model_copy(update={"server_args": server_args})
        return replace(self, settings=settings, setting=setting, base=self)

    @property
    def download(self) -> Download:
        weights, prefer_mistral = self.engine.loads_checkpoint(self.settings), self.server.options.mistral_format
        return Download(self.model.id, self.model.revision, self.shape, weights, prefer_mistral)

    @cached_property
    def server(self) -> Server:
        return Server(self, self.machine, self.layout, self.handover, self.base.server if self.base else None)

    @property
    def fit(self) -> Fit | None:
        return self.server.fit

    @cached_property
    def load(self) -> ExpectedLoad:
        return ExpectedLoad(self.settings, self.server, is_steady=self.measure == "steady")

    @property
    def kv_memory(self) -> KvMemory:
        return KvMemory(self.settings, self.server, self.load)

    @property
    def prefills_elsewhere(self) -> bool:
        return bool(self.prefill) and self.handover == "across-hosts"

    @property
    def helpers(self) -> int:
        """The number of other hosts that it needs."""
        return self.setup.helpers

    @property
    def label(self) -> str:
        prefill = f", with {self.setup.prefill.label}" if self.setup.prefill else ""
        tried = f", trying {self.setup.tried.label}" if self.setup.tried else ""
        return f"{self.name} on {self.layout.gpus} × {self.machine.gpu} as {self.layout}{prefill}{tried}"

    @cached_property
    def setup(self) -> Setup:
        """What the records of all its runs have in common."""
        return _setup(self)

    @cached_property
    def schedule(self) -> Schedule:
        # Requests that begin mid-stream have long prompts, which would load a separate prefill.
        mid_stream = self.engine.begins_mid_stream and self.prefill is None
        schedule = self.schedule_of(self.setup.setup, self.layout.replicas, mid_stream=mid_stream)
        return replace(schedule, max_concurrency=concurrency_limit(self.layout.engines))

    @property
    def schedule_here(self) -> Schedule:
        """The schedule on its own machine, for which attempts are counted."""
        return replace(self.schedule, machine=self.machine.identity, max_attempts=self.settings.max_attempts)

    @cached_property
    def id(self) -> str:
        """A name that two jobs share if they would make the same runs."""
        return keys.digest(asdict(self.schedule))


def _setup(job: Job) -> Setup:
    machine, prefill = job.machine, _stated_prefill(job)
    gpus = job.layout.gpus
    if prefill and prefill.gpu == machine.gpu:
        gpus += prefill.gpus
    served = {
        "gpu_name": machine.gpu_name,
        "offer": machine.offer,
        "layout": StatedLayout.model_validate(job.layout, from_attributes=True),
        "prefill": prefill,
        "kv_cache": job.settings.kv_cache,
        "routing": job.settings.routing,
        "settings": _described(job),
        "tried": _tried(job),
    }
    setup = job.setup_on(machine.host, machine.gpu, gpus).model_copy(update=served)
    return setup.model_copy(update={"setup": _setup_key(job, setup.cell_key)})


def _tried(job: Job) -> Tried | None:
    if not (job.base and job.setting):
        return None
    base = job.base.setup
    earlier = base.tried or Tried(root=base.setup, base="", settings=(), flags=())
    added = (*earlier.flags, *job.base.server.flags_for(job.setting))
    return Tried(root=earlier.root, base=base.setup, settings=(*earlier.settings, job.setting), flags=added)


def _stated_prefill(job: Job) -> StatedPrefill | None:
    if job.prefill is None:
        return None
    machine, layout, apart = job.prefill.machine, job.prefill.layout, job.prefills_elsewhere
    return StatedPrefill(gpu=machine.gpu, gpus=layout.gpus, tp=layout.tp, offer=machine.offer, own_machine=apart)


def _described(job: Job) -> dict[str, str]:
    own = distinctions.describe(
        job.settings, revision=job.model.revision, trust_remote_code=job.model.trust_remote_code
    )
    theirs = _described(job.prefill) if job.prefill else own
    return own | {f"prefill {name}": theirs.get(name, "removed") for name in distinctions.differing([own, theirs])}


def _setup_key(job: Job, cell_key: str) -> str:
    if job.base:
        return keys.tried_setup(job.base.setup.setup, flags.words(job.server.args))
    settings, prefill = job.settings, job.prefill
    return keys.setup(
        cell_key,
        revision=job.model.revision,
        layout=job.layout.keyed,
        source=settings.vllm_version if engine_choice.is_installed(settings) else distinctions.source(settings),
        server_args=flags.words(job.server.args),
        env=settings.env,
        client=settings.client,
        client_args=settings.client_args,
        kv_cache=settings.kv_cache,
        kv_store=(job.kv_memory.keyed, settings.kv_folder, settings.kv_nfs),
        waves_apart=settings.workload.runs_waves_apart,
        routing=settings.routing,
        steady=job.measure == "steady",
        prefill=(flags.words(prefill.server.args), prefill.settings.env) if prefill else (),
    )
