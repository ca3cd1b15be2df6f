"""A job: one cell at one layout, which a host serves once and then measures at every concurrency."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from . import flags
from .capacity import MEMORY_UTILIZATION, Fit, batch_limit
from .catalogue import ModelShape
from .layout import Layout
from .machine import Machine
from .schedule import MAX_CONCURRENCY, Schedule, digest
from .settings import Settings
from .study import Model


@dataclass(frozen=True)
class Job:
    machine: Machine
    model: Model
    shape: ModelShape | None
    variant: str
    baseline: bool
    settings: Settings
    layout: Layout

    @property
    def cell(self) -> dict[str, Any]:
        return {"gpu": self.machine.gpu, "gpus": self.layout.gpus, "model": self.model.id, "variant": self.variant}

    @property
    def cell_id(self) -> str:
        return digest(self.cell, self.machine.gpu_name, self.settings.workload.model_dump(exclude_defaults=True))

    @property
    def label(self) -> str:
        variant = f" ({self.variant})" if self.variant else ""
        return f"{self.model.id}{variant} on {self.layout.gpus} × {self.machine.gpu} as {self.layout}"

    @cached_property
    def server_args(self) -> flags.Flags:
        """Every flag that can move the result, but for the layout's own. vLLM's defaults change; these do not."""
        ours: dict[str, object] = {
            "--max-model-len": self._context(),
            "--gpu-memory-utilization": MEMORY_UTILIZATION,
            "--enable-expert-parallel": self.layout.expert_parallel,
            "--trust-remote-code": self.model.trust_remote_code,
        }
        if self.generated:
            ours["--load-format"] = "dummy"
        if self.machine.type.device == "cpu":
            ours["--enforce-eager"] = self.layout.pp == 1  # with PP, eager mode kills the engine at its first batch
        return flags.parse(ours) | self.settings.server_args

    def _context(self) -> int:
        """The workload's longest sequence, with room for special tokens and a conversation's template."""
        workload = self.settings.workload
        room = 32 if workload.kind != "multi-turn" else 64 * workload.turns + workload.sequence_len // 10
        wanted = math.ceil((workload.sequence_len + room) / 1024) * 1024
        return min(wanted, (self.shape and self.shape.context) or wanted)

    @property
    def generated(self) -> bool:
        return bool(self.shape and self.shape.generated)

    @property
    def download_gb(self) -> float:
        return self.shape.size_gb if self.shape and not self.generated and not self.model.id.startswith("/") else 0

    @cached_property
    def fit(self) -> Fit | None:
        if self.shape is None:
            return None
        return Fit(self.machine, self.shape, self.layout, self.server_args, self.settings.workload)

    @property
    def capacity(self) -> int:
        """Sequences that the replicas can run at once, by estimate."""
        limit = min(batch_limit(self.server_args) * self.layout.replicas, MAX_CONCURRENCY)
        return min(limit, (self.fit and self.fit.sequences) or limit)

    @cached_property
    def setup(self) -> str:
        """A hash of every setting that can move the result, but for those that vary from run to run."""
        settings = self.settings
        store = (settings.kv_memory_gb, settings.kv_folder, settings.kv_nfs) if settings.kv_cache != "none" else ()
        return digest(
            *(self.cell_id, self.model.revision, asdict(self.layout), settings.vllm_version),
            *(flags.words(self.server_args), settings.env, settings.client, settings.client_args),
            *(settings.kv_cache, store),
        )

    @cached_property
    def schedule(self) -> Schedule:
        settings = self.settings
        prompts = None if settings.num_prompts == "auto" else settings.num_prompts
        return Schedule(
            setup=self.setup,
            replicas=self.layout.replicas,
            concurrency=[] if settings.concurrency == "auto" else settings.concurrency,
            num_prompts=settings.workload.conversations or prompts,
            waves=settings.waves,
            min_duration_s=settings.min_duration_s,
            multiple_of=settings.workload.prefixes,
            repeats=settings.repeats,
            objective=settings.objective,
        )

    @property
    def record(self) -> dict[str, Any]:
        """What the records of all this job's runs have in common."""
        layout = self.layout
        return self.cell | {
            "setup": self.setup,
            "host": self.machine.host,
            "gpu_name": self.machine.gpu_name,
            "baseline": self.baseline,
            "kv_cache": self.settings.kv_cache,
            "workload": self.settings.workload.model_dump(),
            "layout": {key: getattr(layout, key) for key in ("tp", "pp", "replicas", "expert_parallel")},
            "objective": self.settings.objective,
        }
