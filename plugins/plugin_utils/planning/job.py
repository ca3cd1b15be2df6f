"""A job: one cell at one layout, which a host serves once and then measures at every concurrency."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from ..capacity import speed
from ..capacity.fit import Fit
from ..capacity.layout import Layout
from ..capacity.loaded import GB
from ..capacity.options import EngineOptions
from ..config import distinctions, flags
from ..config.model_shape import ModelShape
from ..config.settings import Settings
from ..config.study import Model
from ..config.traffic.workloads import ReadTraffic
from ..engines.vllm import client
from ..engines.vllm import options as vllm
from ..records import keys, peer_to_peer
from ..records.record import Setup, StatedLayout, StatedPrefill
from ..search import load_probe
from ..search.schedule import MAX_CONCURRENCY, Schedule
from .first_capacity import FirstFit
from .machine import Machine
from .method import Method

FIXED_MEMORY_SHARE = 0.9  # of each GPU, in a fixed layout
HOST_TIER_GB = 16  # for each replica, at least
HOST_TIER_MARGIN = 1.25  # over a replica's even share of the working set


@dataclass(frozen=True)
class Job:
    machine: Machine
    model: Model
    shape: ModelShape | None
    variant: str
    baseline: bool
    settings: Settings
    layout: Layout
    method: Method
    stored_setups: frozenset[str] = frozenset()  # the keys of those that the results folder has runs of
    distinction: str = ""  # the settings that tell it from another entry of the same model
    traffic: ReadTraffic | None = None  # the file that its workload was made from
    passages: tuple[str, ...] = ()  # on which a build in a family is scored
    prefill: "Job | None" = None  # the separate replicas that read the prompts, as a job on their own machine
    mates: tuple[Machine, ...] = ()  # the other hosts that could be in its team

    @property
    def gpus(self) -> int:
        """All of its type that the cell pays for."""
        prefill = self.prefill
        return self.layout.gpus + (prefill.layout.gpus if prefill and prefill.machine.gpu == self.machine.gpu else 0)

    @property
    def prefills_elsewhere(self) -> bool:
        return bool(self.prefill and self.prefill.machine.host != self.machine.host)

    @property
    def helpers(self) -> int:
        """The other hosts that it needs."""
        return self.layout.nodes - 1 + self.prefills_elsewhere

    @property
    def needs_router(self) -> bool:
        return bool(self.prefill) or self.settings.routing == "cache-aware"

    @property
    def stated_prefill(self) -> StatedPrefill | None:
        if self.prefill is None:
            return None
        machine, layout, apart = self.prefill.machine, self.prefill.layout, self.prefills_elsewhere
        return StatedPrefill(gpu=machine.gpu, gpus=layout.gpus, tp=layout.tp, offer=machine.offer, own_machine=apart)

    @property
    def cell(self) -> dict[str, str | int]:
        return {"gpu": self.machine.gpu, "gpus": self.gpus, "model": self.model.id, "variant": self.variant}

    @property
    def cell_key(self) -> str:
        return keys.cell(
            gpu=self.machine.gpu,
            gpu_name=self.machine.gpu_name,
            gpus=self.gpus,
            model=self.model.id,
            variant=self.variant,
            workload=self.settings.workload,
            offer=self.machine.offer,
            prefill=self.stated_prefill.keyed if self.stated_prefill else (),
        )

    @cached_property
    def id(self) -> str:
        """The same for two jobs that would make the same runs."""
        return keys.digest(asdict(self.schedule))

    @property
    def name(self) -> str:
        """Of the model, with whatever tells it from the study's other entries."""
        particulars = ", ".join(filter(None, (self.variant, self.distinction)))
        return f"{self.model.id} ({particulars})" if particulars else self.model.id

    @property
    def label(self) -> str:
        prefill = f", with {self.stated_prefill.label}" if self.stated_prefill else ""
        return f"{self.name} on {self.layout.gpus} × {self.machine.gpu} as {self.layout}{prefill}"

    @cached_property
    def server_args(self) -> flags.Flags:
        """Every flag that can move the result, but for the layout's own, spelled as it is passed."""
        capped = self.fit.state_limit if self.fit and self._chosen and self.method.knows_batch_limit else None
        return vllm.to_flags(replace(self._own_options, batch_limit=capped), self.settings.server_args)

    @cached_property
    def options(self) -> EngineOptions:
        """What the server will do, by rentbench's choices and the study's flags together."""
        return vllm.from_flags(self.server_args)

    @property
    def _own_options(self) -> EngineOptions:
        return EngineOptions(
            context=self._context(),
            memory_share=None if self._chosen and self._engine_measures_memory else FIXED_MEMORY_SHARE,
            expert_parallel=self.layout.expert_parallel,
            trust_remote_code=self.model.trust_remote_code,
            random_weights=self.generated,
            # With PP, eager mode kills the engine at its first batch.
            eager=self.machine.type.device == "cpu" and self.layout.pp == 1,
        )

    @property
    def _chosen(self) -> bool:
        """Whether rentbench chooses the layout. One that a study fixes is served as it was published."""
        return self.settings.layout != "fixed"

    @property
    def _engine_measures_memory(self) -> bool:
        able = vllm.measures_memory(self.settings.vllm_version, self.machine.type.device)
        return self.method.vllm_sizes_cache and able

    def _batch_limit(self, options: EngineOptions) -> int:
        if options.batch_limit or not self.method.knows_batch_limit:
            return options.batch_limit or vllm.SMALL_BATCH_LIMIT
        return self._default_limits(options)[0]

    def _default_limits(self, options: EngineOptions) -> tuple[int, int]:
        machine, gpus = self.machine, self.layout.tp * self.layout.pp
        name, memory_mib = machine.gpu_name or machine.gpu, machine.memory_mib or 0
        return vllm.default_limits(options, machine.type.device, name, memory_mib, gpus)

    @property
    def batch_limit(self) -> int:
        """Sequences that one replica runs at once. Each of its DP ranks has the engine's limit to itself."""
        return self._batch_limit(self.options) * self.layout.dp

    def _context(self) -> int:
        wanted = self.settings.workload.context
        return min(wanted, (self.shape and self.shape.context) or wanted)

    @property
    def weights(self) -> tuple[str, str]:
        """The same for jobs that need one download."""
        return self.model.id, self.model.revision

    @property
    def generated(self) -> bool:
        return bool(self.shape and self.shape.generated)

    @property
    def download_gb(self) -> float:
        return self.shape.size_gb if self.shape and not self.generated and not self.model.id.startswith("/") else 0

    @cached_property
    def _uncapped_args(self) -> flags.Flags:
        return vllm.to_flags(self._own_options, self.settings.server_args)

    @cached_property
    def fit(self) -> Fit | None:
        if self.shape is None:
            return None
        stated, settings, device = vllm.from_flags(self._uncapped_args), self.settings, self.machine.type.device
        limits, version = self._default_limits(stated), settings.vllm_version
        options = vllm.with_defaults(stated, limits, version, device, self.shape.kv_dtype, settings.env)
        return Fit(self.machine.gpus, self.shape, self.layout, options, settings.workload, vllm.release(version))

    @cached_property
    def first_fit(self) -> FirstFit | None:
        """Only in a results folder of the first method. It knew no DP, so such a layout has no key to keep."""
        if self.shape is None or self.method.models_engine or self.layout.dp > 1:
            return None
        options = vllm.from_flags(self._uncapped_args, abbreviations=self.method.plans_abbreviations)
        workload, limit = self.settings.workload, self._batch_limit(options)
        return FirstFit(self.machine, self.shape, self.layout, options, workload, limit)

    @property
    def _guide(self) -> Fit | FirstFit | None:
        """The estimate behind every choice that is part of a key."""
        return self.first_fit or self.fit

    @cached_property
    def promise(self) -> float:
        """Estimated throughput at the highest concurrency that the job will meet, by which layouts are chosen."""
        if self.first_fit:
            return self.first_fit.nominal_rate(self.highest_concurrency)
        return speed.promise(self.fit, self.highest_concurrency) if self.fit else 0

    @cached_property
    def hope(self) -> float:
        """The same, without the caution about layouts that few measured runs stand behind."""
        return speed.rate(self.fit, self.highest_concurrency) if self.fit else 0

    @property
    def capacity(self) -> int:
        """Sequences that the replicas can run at once, by estimate."""
        limit = min(self.batch_limit * self.layout.replicas, MAX_CONCURRENCY)
        held = self._guide.sequences if self._guide else None
        return limit if held is None or (self.first_fit and not held) else max(1, min(limit, held))

    @property
    def is_probed(self) -> bool:
        """Whether load probes steer its search for a concurrency."""
        settings = self.settings
        searches = self.method.probes_load and settings.concurrency == "auto" and not settings.rate
        searches &= not self.prefill  # a probe's long prompts would load the wrong side
        sendable = client.can_probe(settings.client, settings.client_args, settings.server_args)
        is_invalid = self.machine.nvlink and peer_to_peer.is_turned_off(settings.env)  # and so would steer nothing
        return searches and sendable and not is_invalid and load_probe.can_imitate(settings.workload)

    @property
    def highest_concurrency(self) -> int:
        """A probe's requests are staggered, so more of them fit than of a run's."""
        if self.is_probed and self.fit and self.fit.sequences:
            workload = self.settings.workload
            held = (self.fit.held(workload.sequence_len - workload.output_len // 2) or 0) * self.layout.engines
            limit = min(self.batch_limit * self.layout.replicas, MAX_CONCURRENCY)
            return max(self.capacity, min(limit, int(load_probe.FILL * held)))
        return self.capacity if self.settings.concurrency == "auto" else max(self.settings.concurrency)

    @property
    def working_set_gb(self) -> float:
        """One engine's even share of the KV cache that the workload returns to. Each holds all shared prefixes."""
        workload = self.settings.workload
        tokens = workload.shared_tokens + workload.history_tokens(self.highest_concurrency) / self.layout.engines
        return tokens * self._guide.stored_token_bytes / GB if self._guide else 0

    @property
    def kv_memory_gb(self) -> float:
        """Host memory for each engine. In front of a shared folder it is only a buffer, so it need not grow."""
        return self._auto_kv_memory_gb if self.settings.kv_memory_gb == "auto" else self.settings.kv_memory_gb

    @property
    def _auto_kv_memory_gb(self) -> int:
        grows = self.settings.kv_cache == "host" and self.method.sizes_host_tier and self.layout.replicas
        return max(HOST_TIER_GB, math.ceil(HOST_TIER_MARGIN * self.working_set_gb) if grows else 0)

    @property
    def shared_memory_gb(self) -> float:
        """What the KV caches in host memory take of /dev/shm."""
        tiered = self.settings.kv_cache != "none" and self.machine.type.device == "cuda"
        return self.kv_memory_gb * self.layout.engines if tiered else 0

    @property
    def waves_apart(self) -> bool:
        """vLLM's client opens all of a run's conversations at once, so a run has only as many as should be open."""
        return self.method.runs_waves_apart and self.settings.workload.kind == "multi-turn"

    @cached_property
    def setup_key(self) -> str:
        """The default size of host memory has one key, whether or not a study writes it.

        The first release gave it two, so a folder keeps whichever its runs are stored under.
        """
        written = self._key_with(float(self.kv_memory_gb))
        if self.kv_memory_gb != self._auto_kv_memory_gb:
            return written
        # A tier that holds every open conversation is one setup, though its size follows the highest concurrency.
        default = self._key_with("auto" if self.waves_apart else self._auto_kv_memory_gb)
        as_written = self.method.keys_written_size and self.settings.kv_memory_gb != "auto"
        spellings = [written, default] if as_written else [default, written]
        return next((key for key in spellings if key in self.stored_setups), spellings[0])

    def _key_with(self, kv_memory_gb: float | str) -> str:
        settings = self.settings
        return keys.setup(
            self.cell_key,
            revision=self.model.revision,
            layout=self.layout.keyed,
            engine_version=settings.vllm_version,
            server_args=flags.words(self.server_args),
            env=settings.env,
            client=settings.client,
            client_args=settings.client_args,
            kv_cache=settings.kv_cache,
            kv_store=(kv_memory_gb, settings.kv_folder, settings.kv_nfs),
            waves_apart=self.waves_apart,
            routing=settings.routing,
            prefill=(flags.words(self.prefill.server_args), self.prefill.settings.env) if self.prefill else (),
        )

    @cached_property
    def schedule(self) -> Schedule:
        settings = self.settings
        prompts = None if settings.num_prompts == "auto" else settings.num_prompts
        prompts = (self.traffic and self.traffic.source.replayed) or prompts
        return Schedule(
            setup=self.setup_key,
            replicas=self.layout.replicas,
            concurrency=[] if settings.concurrency == "auto" else settings.concurrency,
            num_prompts=settings.workload.conversations or prompts,
            waves=settings.waves,
            min_duration_s=0 if self.waves_apart else settings.min_duration_s,
            multiple_of=settings.workload.prefixes,
            repeats=settings.repeats,
            objective=settings.objective,
            waves_apart=self.waves_apart,
            probed=self.is_probed,
            rate=settings.rate,
        )

    @property
    def schedule_here(self) -> Schedule:
        """Attempts are counted for each machine."""
        return replace(self.schedule, machine=self.machine.identity, max_attempts=self.settings.max_attempts)

    @property
    def described(self) -> dict[str, str]:
        model = self.model
        own = distinctions.describe(self.settings, revision=model.revision, trust_remote_code=model.trust_remote_code)
        theirs = self.prefill.described if self.prefill else own
        differing = distinctions.differing([own, theirs])
        return own | {f"prefill {name}": theirs.get(name, "removed") for name in differing}

    @property
    def setup(self) -> Setup:
        """What the records of all this job's runs have in common."""
        return Setup(
            setup=self.setup_key,
            host=self.machine.host,
            gpu=self.machine.gpu,
            gpu_name=self.machine.gpu_name,
            gpus=self.gpus,
            model=self.model.id,
            family=self.model.family,
            variant=self.variant,
            baseline=self.baseline,
            method=self.method.number,
            kv_cache=self.settings.kv_cache,
            routing=self.settings.routing,
            workload=self.settings.workload,
            layout=StatedLayout.model_validate(self.layout, from_attributes=True),
            prefill=self.stated_prefill,
            settings=self.described,
            objective=self.settings.objective,
            offer=self.machine.offer,
            demand=self.traffic.demand if self.traffic else None,
        )
