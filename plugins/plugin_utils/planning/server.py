"""How a job's replicas are served: the flags that the engine gets, and what it will do with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ..capacity.fit import Fit
from ..capacity.layout import Layout
from ..capacity.options import EngineOptions
from ..config import flags
from ..engines.engine import Engine, Platform
from ..records.tried import Setting
from . import engine_choice
from .entry import Entry, model_context
from .machine import Machine

FIXED_MEMORY_SHARE = 0.9  # of each GPU, in a fixed layout

Handover = Literal["none", "within-host", "across-hosts"]  # of KV caches, on either side of a separate prefill


@dataclass(frozen=True)
class Server:
    entry: Entry
    machine: Machine
    layout: Layout
    handover: Handover = "none"
    base: "Server | None" = None  # the same, without the last setting that --tune has added

    @property
    def engine(self) -> Engine:
        return self.entry.engine

    @cached_property
    def args(self) -> flags.Flags:
        """Every flag that can move the result, but for the layout's own, spelled as it is passed."""
        return self.engine.to_flags(replace(self._own_options, batch_limit=self._state_limit), self._stated)

    @property
    def _state_limit(self) -> int | None:
        """Where a tried setting takes memory that is not modelled, the limit without it still applies."""
        if self.base and self.fit and self.fit.unchecked:
            return self.base._state_limit
        return self.fit.state_limit if self.fit and not self._is_fixed else None

    def flags_for(self, setting: Setting) -> flags.Flags:
        """Return the flags with which --tune may try a setting. There are none where the study decides it."""
        stated = self.entry.settings.server_args | self.entry.variant_args
        if self.options.has_own_config or self.engine.decides(setting, stated):
            return {}
        return self.engine.flags_for(setting, self._platform)

    @cached_property
    def options(self) -> EngineOptions:
        """What the engine will do, by rentbench's choices and the study's flags together."""
        options, shape = self.engine.from_flags(self.args), self.entry.shape
        is_mistral_only = any(name in self.entry.model.id.lower() for name in self.engine.mistral_only)
        if is_mistral_only and shape and shape.has_both_formats:
            return replace(options, mistral_format=True)
        return options

    @property
    def batch_limit(self) -> int:
        """The sequences that one replica runs at once. Each of its DP ranks has the engine's limit to itself."""
        return (self._settled.batch_limit or 1) * self.layout.dp

    @property
    def step_tokens(self) -> int | None:
        """What one engine reads and writes in a step, or None if it reads all waiting prompts before it writes.

        Each stage of a pipeline has a step under way.
        """
        return None if self.options.reads_prompts_first else (self._settled.step_tokens or 1) * self.layout.pp

    @cached_property
    def fit(self) -> Fit | None:
        """How the model sits in the GPUs' memory, or None if its shape is unknown."""
        shape, settings = self.entry.shape, self.entry.settings
        if shape is None or shape.is_unknown:
            return None
        stated = self.engine.from_flags(self.engine.to_flags(self._own_options, self._stated))
        if not self.engine.loads_checkpoint(settings):  # its own copy may well be quantised
            stated = replace(stated, converts_in_part=True)
        options, version = self.engine.with_defaults(stated, self._platform), engine_choice.planned_release(settings)
        return Fit(self.machine.gpus, shape, self.layout, options, settings.workload, version)

    @cached_property
    def _settled(self) -> EngineOptions:
        return self.engine.with_defaults(self.options, self._platform)

    @property
    def _stated(self) -> flags.Flags:
        """The study's flags. Where --tune has removed its batch limit, rentbench's own still applies."""
        given, limit = self.entry.settings.server_args, self.engine.names.batch_limit
        return {flag: values for flag, values in given.items() if values is not None or flag != limit}

    @property
    def _is_fixed(self) -> bool:
        """Whether the study fixes the layout. It is then served as it was published."""
        return self.entry.settings.layout == "fixed"

    @property
    def _own_options(self) -> EngineOptions:
        shape, settings, device = self.entry.shape, self.entry.settings, self.machine.type.device
        context, limit = settings.workload.context, model_context(shape, settings)
        if limit and settings.workload.longest <= limit:
            context = min(context, limit)
        sizes_own_cache = not self._is_fixed and self.engine.measures_memory(self._platform.version, device)
        return EngineOptions(
            context=context,
            memory_share=None if sizes_own_cache else FIXED_MEMORY_SHARE,
            # Within a host, a cache that is sized in this way could not be read over NVLink.
            measures_memory=sizes_own_cache and self.handover == "across-hosts",
            expert_parallel=self.layout.expert_parallel,
            expert_ranks=self.layout.tp * self.layout.dp,
            trust_remote_code=self.entry.model.trust_remote_code,
            random_weights=bool(shape and shape.generated),
            # With PP, eager mode kills the engine at its first batch.
            eager=device == "cpu" and self.layout.pp == 1,
        )

    @cached_property
    def _platform(self) -> Platform:
        machine, settings, shape = self.machine, self.entry.settings, self.entry.shape
        return Platform(
            version=engine_choice.version(settings),
            device=machine.type.device,
            gpu_name=machine.gpu_name or machine.gpu,
            memory_mib=machine.memory_mib or 0,
            layout=self.layout,
            env=settings.env,
            kv_dtype=shape.kv_dtype if shape else "",
            shape=shape,
            hands_over=self.handover != "none",
        )
