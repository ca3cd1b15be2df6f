"""How fast a separate prefill's KV caches arrive. They take another path than the all-reduce that checks a link."""

from collections.abc import Callable, Sequence

from ...plugin_utils.records.record import KvTransfer, Setup
from .target import Engine, each

ROUNDS = 2  # the better one counts
LEAST_BYTES = 16e6  # the time of a smaller transfer is mostly delay, and says little of the path's speed
HOPELESS_SHARE = 0.5  # of the need, which is an estimate that can be twice too high
_COUNTERS = ("transfers", "transfer_bytes", "transfer_s")


def measure(decoders: Sequence[Engine], send: Callable[[], object], timeout_s: float) -> KvTransfer | None:
    """`send` gives each decoder one prompt, all at once. Return None if the engines counted no transfer."""
    found = []
    for _ in range(ROUNDS):
        before = _totals(decoders, timeout_s)
        send()
        after = _totals(decoders, timeout_s)
        if not (before and after):
            continue
        count, size, seconds = (last - first for last, first in zip(after, before, strict=True))
        if count and seconds:
            found.append(KvTransfer(size_bytes=round(size / count), gbit_s=float(f"{8 * size / seconds / 1e9:.3g}")))
    return max(found, key=lambda one: one.gbit_s, default=None)


def _totals(decoders: Sequence[Engine], timeout_s: float) -> list[float] | None:
    readings = each(decoders, lambda engine: engine.metrics(timeout_s))
    if None in readings:
        return None
    return [sum((reading or {}).get(name, 0) for reading in readings) for name in _COUNTERS]


def refusal(transfer: KvTransfer | None, setup: Setup, handovers_s: float) -> str | None:
    """Return why runs would measure only the path, even if every GPU could receive at this speed at once."""
    if not (transfer and setup.prefill) or transfer.size_bytes < LEAST_BYTES:
        return None
    parts = max(setup.layout.tp or 1, setup.prefill.tp)  # of one prompt's cache, each of which is a transfer
    most = transfer.gbit_s * parts * (setup.layout.replicas or 1)
    needed = handovers_s * parts * transfer.size_bytes * 8 / 1e9
    if most >= HOPELESS_SHARE * needed:
        return None
    return (
        f"The KV caches arrive at no more than {most:.3g} Gbit/s, and the GPUs need about {needed:.3g}, so runs would"
        " measure only the link. Rent machines with RDMA between them, or one with NVLink. To measure all the same,"
        " set rentbench_min_link_gbit_s to 0."
    )
