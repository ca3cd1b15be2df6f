"""How a job's replicas are served: the flags that the engine gets, and what it will do with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ..capacity.fit import Fit
from ..capacity.layout import Layout
from ..capacity.options import EngineOptions
from ..config import flags
from ..engines.vllm import options as vllm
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

    @cached_property
    def args(self) -> flags.Flags:
        """Every flag that can move the result, but for the layout's own, spelled as it is passed."""
        limit = self.fit.state_limit if self.fit and not self._is_fixed else None
        return vllm.to_flags(replace(self._own_options, batch_limit=limit), self._stated)

    @cached_property
    def options(self) -> EngineOptions:
        """What the engine will do, by rentbench's choices and the study's flags together."""
        return vllm.from_flags(self.args)

    @property
    def batch_limit(self) -> int:
        """The sequences that one replica runs at once. Each of its DP ranks has the engine's limit to itself."""
        return (self.options.batch_limit or self._default_limits(self.options)[0]) * self.layout.dp

    @property
    def step_tokens(self) -> int:
        """What one engine reads and writes in a step. Each stage of a pipeline has a step under way."""
        return (self.options.step_tokens or self._default_limits(self.options)[1]) * self.layout.pp

    @cached_property
    def fit(self) -> Fit | None:
        """How the model sits in the GPUs' memory, or None if its shape is unknown."""
        shape, settings = self.entry.shape, self.entry.settings
        if shape is None or shape.is_unknown:
            return None
        stated = vllm.from_flags(vllm.to_flags(self._own_options, self._stated))
        version, device = settings.vllm_version, self.machine.type.device
        limits, hands_over = self._default_limits(stated), self.handover != "none"
        options = vllm.with_defaults(
            stated, limits, version, device, shape.kv_dtype, settings.env, hands_over=hands_over
        )
        return Fit(self.machine.gpus, shape, self.layout, options, settings.workload, vllm.release(version))

    @property
    def _stated(self) -> flags.Flags:
        """The study's flags. Where --tune has removed its batch limit, rentbench's own still applies."""
        given = self.entry.settings.server_args
        return {flag: values for flag, values in given.items() if values is not None or flag != vllm.BATCH_LIMIT_FLAG}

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
        sizes_own_cache = not self._is_fixed and vllm.measures_memory(settings.vllm_version, device)
        return EngineOptions(
            context=context,
            memory_share=None if sizes_own_cache else FIXED_MEMORY_SHARE,
            # Within a host, a cache that is sized in this way could not be read over NVLink.
            measures_memory=sizes_own_cache and self.handover == "across-hosts",
            expert_parallel=self.layout.expert_parallel,
            trust_remote_code=self.entry.model.trust_remote_code,
            random_weights=bool(shape and shape.generated),
            # With PP, eager mode kills the engine at its first batch.
            eager=device == "cpu" and self.layout.pp == 1,
        )

    def _default_limits(self, options: EngineOptions) -> tuple[int, int]:
        machine, gpus = self.machine, self.layout.tp * self.layout.pp
        name, memory_mib = machine.gpu_name or machine.gpu, machine.memory_mib or 0
        return vllm.default_limits(options, machine.type.device, name, memory_mib, gpus)
