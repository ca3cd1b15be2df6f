"""The host memory that a job's KV caches take, where it keeps them beyond the GPUs."""

import math
from dataclasses import dataclass

from ..capacity.loaded import GB
from ..config.settings import Settings
from .expected_load import ExpectedLoad
from .server import Server

LEAST_GB = 16  # for each engine
MARGIN = 1.25  # over an engine's even share of the working set


@dataclass(frozen=True)
class KvMemory:
    settings: Settings
    server: Server
    load: ExpectedLoad

    @property
    def working_set_gb(self) -> float:
        """One engine's even share of the KV cache that the workload returns to. Each holds all shared prefixes."""
        fit, workload = self.server.fit, self.settings.workload
        if fit is None:
            return 0
        history = workload.history_tokens(self.load.highest_concurrency) / fit.layout.engines
        return (workload.shared_tokens + history) * fit.stored_token_bytes / GB

    @property
    def engine_gb(self) -> float:
        return self._default_gb if self.settings.kv_memory_gb == "auto" else self.settings.kv_memory_gb

    @property
    def shared_memory_gb(self) -> float:
        """What all the engines take of /dev/shm."""
        if self.settings.kv_cache == "none" or self.server.machine.type.device != "cuda":
            return 0
        return self.engine_gb * self.server.layout.engines

    @property
    def keyed(self) -> float | str:
        """The size as it goes into a key. The default has one key, whether or not a study writes it."""
        if self.engine_gb != self._default_gb:
            return float(self.engine_gb)
        # Memory that holds every open conversation is one setup, though its size follows the highest concurrency.
        return "auto" if self.settings.workload.runs_waves_apart else self._default_gb

    @property
    def _default_gb(self) -> int:
        """In front of a shared folder the memory is only a buffer, so there it need not grow."""
        if self.settings.kv_cache != "host" or not self.server.layout.replicas:
            return LEAST_GB
        return max(LEAST_GB, math.ceil(MARGIN * self.working_set_gb))
