"""The load that a job's replicas will meet, and their throughput at it. These are estimates."""

from dataclasses import dataclass
from functools import cached_property

from ..capacity import speed
from ..config.settings import Settings
from ..search.schedule import concurrency_limit
from .server import Server


@dataclass(frozen=True)
class ExpectedLoad:
    settings: Settings
    server: Server
    is_steady: bool

    @property
    def _limit(self) -> int:
        return min(self.server.batch_limit * self.server.layout.replicas, concurrency_limit(self.server.layout.engines))

    @property
    def _held_each(self) -> int | None:
        """The sequences that one engine's cache holds. A batch's reach their full length together, so fewer fit."""
        fit, workload = self.server.fit, self.settings.workload
        length = round(workload.mean_context) if self.is_steady else workload.sequence_len
        return fit.held(length) if fit else None

    @property
    def held(self) -> int | None:
        """The sequences that all the caches hold, whatever the limits on a batch; None if that is unknown."""
        each = self._held_each
        return each and each * self.server.layout.engines

    @cached_property
    def capacity(self) -> int:
        """The sequences that the replicas can run at once."""
        held = self.held
        return self._limit if held is None else max(1, min(self._limit, held))

    @property
    def fills_cache(self) -> bool:
        """Whether the KV cache is expected to be what limits the load."""
        return self.held is not None and self.held <= min(self._limit - 1, self.highest_concurrency)

    @property
    def sequence_tokens(self) -> float:
        """What one of them takes of the cache, in the engine's own count; 0 if that is unknown.

        In a hybrid model, or one with a sliding window, it is not the length of the sequence.
        """
        kv_tokens, held = self.server.fit and self.server.fit.kv_tokens, self._held_each
        return kv_tokens / self.server.layout.dp / held if kv_tokens and held else 0

    @property
    def highest_concurrency(self) -> int:
        return self.capacity if self.settings.concurrency == "auto" else max(self.settings.concurrency)

    @cached_property
    def tok_s(self) -> float:
        """Output tokens a second at the highest concurrency, or 0 if the model's shape is unknown."""
        return speed.rate(self.server.fit, self.highest_concurrency) if self.server.fit else 0

    @cached_property
    def cautious_tok_s(self) -> float:
        """The same, lowered for layouts that no measured runs stand behind. Layouts are ranked by it."""
        return speed.cautious_rate(self.server.fit, self.highest_concurrency) if self.server.fit else 0
