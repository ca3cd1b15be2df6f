"""The estimates of memory and speed in method 1. Nothing here may change.

They chose the layouts, batch limits and first concurrencies of stored runs, and so those runs' keys. They still make
those choices in such a results folder. No figure from them is shown.
"""

import math
from dataclasses import dataclass

from ..capacity.layout import Layout
from ..capacity.options import EngineOptions
from ..config.catalogue import FIRST_TYPES, GpuType, gpu_type
from ..config.model_shape import ModelShape
from ..records.workload import Workload
from .machine import Machine

GB = 1e9
BLOCK_TOKENS = {"cpu": 128, "cuda": 16}
# Activations, CUDA graphs and the context, on each GPU: a fixed part and a share of its memory.
OVERHEAD_BYTES, OVERHEAD_SHARE = 1 * GB, 0.02
# What is left of the GPUs' speed each time a replica's TP or PP doubles.
TP_SCALING = {"nvlink": 0.9, "pcie": 0.8}
PP_SCALING = 0.7
STEP_FLOOR_S = 0.002
# For a GPU type that the catalogue does not list.
UNLISTED_BANDWIDTH_GB_S, UNLISTED_TFLOPS = 1500, 200
MEMORY_SHARE = 0.9  # of a GPU, where the options give none


@dataclass(frozen=True)
class FirstFit:
    """One model in one layout on one machine."""

    machine: Machine
    shape: ModelShape
    layout: Layout
    options: EngineOptions
    workload: Workload
    batch_limit: int  # sequences that one replica runs at once

    @property
    def stored_token_bytes(self) -> float:
        return self.kv_bytes_per_token * self.layout.size

    @property
    def kv_bytes_per_token(self) -> int:
        """On one GPU. KV heads are copied where TP exceeds them."""
        layers = math.ceil(self.shape.layers / self.layout.pp)
        heads = max(1, self.shape.kv_heads // self.layout.tp)
        return 2 * layers * heads * self.shape.head_dim * self._value_bytes

    @property
    def _value_bytes(self) -> int:
        stated = self.options.kv_dtype
        return 1 if stated.startswith("fp8") else 2 if stated else self.options.value_bytes

    @property
    def room_bytes(self) -> float | None:
        """What one GPU has for weights and KV cache; None where its memory is unknown."""
        if not self.machine.memory_mib:
            return None
        share = self.options.memory_share or MEMORY_SHARE
        return self.machine.memory_mib * 2**20 * (share - OVERHEAD_SHARE) - OVERHEAD_BYTES

    @property
    def cache_bytes(self) -> float | None:
        """What one GPU has for the KV cache."""
        free = None if self.room_bytes is None else self.room_bytes - self.shape.size_gb * GB / self.layout.size
        if free is not None and free <= 0:
            return 0
        return self.options.kv_cache_bytes or free

    @property
    def kv_tokens(self) -> int | None:
        """Tokens that one replica's KV cache holds."""
        block = BLOCK_TOKENS.get(self.machine.type.device, BLOCK_TOKENS["cuda"])
        return None if self.cache_bytes is None else int(self.cache_bytes / self.kv_bytes_per_token) // block * block

    @property
    def sequences(self) -> int | None:
        """Sequences of the workload's full length that the replicas hold together."""
        return None if self.kv_tokens is None else self.kv_tokens // self.workload.sequence_len * self.layout.replicas

    @property
    def fits(self) -> bool:
        return self.kv_tokens is None or self.kv_tokens >= int(self.options.context or self.workload.sequence_len)

    def nominal_rate(self, concurrency: int) -> float:
        """Output tokens a second from the GPUs' memory bandwidth and arithmetic speed. Good for ranking layouts."""
        shape, layout, workload = self.shape, self.layout, self.workload
        gpu = gpu_type(self.machine.gpu) if self.machine.gpu in FIRST_TYPES else GpuType(self.machine.gpu)
        mean_len = workload.sequence_len - workload.output_len / 2
        held = self.kv_tokens / mean_len if self.kv_tokens else math.inf
        batch = min(concurrency / layout.replicas, held, self.batch_limit)
        link = TP_SCALING["nvlink" if self.machine.nvlink else "pcie"]
        gpus = layout.size * link ** math.log2(layout.tp) * PP_SCALING ** math.log2(layout.pp)

        weights = shape.size_gb * GB * (1 - (1 - shape.active_share) ** max(1, batch))
        cache = batch * mean_len * self.kv_bytes_per_token * layout.size
        reading_s = (weights + cache) / ((gpu.bandwidth_gb_s or UNLISTED_BANDWIDTH_GB_S) * GB)
        tokens = batch * (1 + workload.prompt_len / workload.output_len)
        flops = 2 * shape.size_gb * GB * shape.active_share * tokens  # at about a byte for each weight
        arithmetic_s = flops / ((gpu.tflops or UNLISTED_TFLOPS) * 1e12)
        return float(layout.replicas * batch / (STEP_FLOOR_S + (reading_s + arithmetic_s) / gpus))
