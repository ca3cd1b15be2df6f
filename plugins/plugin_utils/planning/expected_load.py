"""The load that a job's replicas will meet, and their throughput at it. These are estimates."""

from dataclasses import dataclass
from functools import cached_property

from ..capacity import speed
from ..config.settings import Settings
from ..engines.vllm import client
from ..records import peer_to_peer
from ..search import load_probe
from ..search.schedule import MAX_CONCURRENCY
from .server import Server


@dataclass(frozen=True)
class ExpectedLoad:
    settings: Settings
    server: Server
    has_prefill: bool  # separate replicas read the prompts

    @property
    def _limit(self) -> int:
        return min(self.server.batch_limit * self.server.layout.replicas, MAX_CONCURRENCY)

    @property
    def capacity(self) -> int:
        """The sequences that the replicas can run at once."""
        held = self.server.fit.sequences if self.server.fit else None
        return self._limit if held is None else max(1, min(self._limit, held))

    @cached_property
    def is_probed(self) -> bool:
        """Whether load probes steer the search for a concurrency."""
        settings = self.settings
        if settings.concurrency != "auto" or settings.rate:
            return False
        if self.has_prefill:  # a probe's long prompts would load the wrong side
            return False
        if self.server.machine.nvlink and peer_to_peer.is_turned_off(settings.env):  # every probe would be invalid
            return False
        can_send = client.can_probe(settings.client, settings.client_args, settings.server_args)
        return can_send and load_probe.can_imitate(settings.workload)

    @cached_property
    def highest_concurrency(self) -> int:
        """The highest that the job will meet. A probe's requests are staggered, so more fit than of a run's."""
        fit, workload = self.server.fit, self.settings.workload
        if self.is_probed and fit and fit.sequences:
            held = (fit.held(workload.sequence_len - workload.output_len // 2) or 0) * fit.layout.engines
            return max(self.capacity, min(self._limit, int(load_probe.FILL * held)))
        return self.capacity if self.settings.concurrency == "auto" else max(self.settings.concurrency)

    @cached_property
    def tok_s(self) -> float:
        """Output tokens a second at the highest concurrency, or 0 if the model's shape is unknown."""
        return speed.rate(self.server.fit, self.highest_concurrency) if self.server.fit else 0

    @cached_property
    def cautious_tok_s(self) -> float:
        """The same, lowered for layouts that few measured runs stand behind. Layouts are ranked by it."""
        return speed.cautious_rate(self.server.fit, self.highest_concurrency) if self.server.fit else 0
