"""What a run shows of the link between a team's machines, and of the two sides of a separate prefill."""

from typing import Literal, NamedTuple

from ...plugins.plugin_utils.records.samples import transport
from ...plugins.plugin_utils.records.validity import Finding, Status
from .verdict import Observed

# Transfers come in bursts, so requests wait for a link long before it is full.
BUSY_LINK_SHARE = 0.5  # of its speed, on average
MOSTLY = 0.5


class Sides(NamedTuple):
    """Figures on a team's link and on the two sides of a separate prefill.

    The names are columns of runs.csv and summary.csv. Shares are of the time under load.
    """

    bottleneck: Literal["prefill", "decode", "link"] | None = None
    prefill_time_share: float | None = None  # of a request's time in the engines
    prefill_queue_share: float | None = None
    decode_queue_share: float | None = None
    transfer_share: float | None = None  # of the requests at the decoding side, those that waited for their KV cache
    transport: str | None = None
    link_gbit_s: float | None = None
    link_use_share: float | None = None


def sides(run: Observed) -> Sides:
    link, trace = run.record.provenance.link, run.trace
    found = Sides(transport=_transport(run), link_gbit_s=link.gbit_s if link else None, link_use_share=_link_use(run))
    reading_s, answering_s = run.total("request_s", prefill=True), run.total("request_s")
    if not (trace and reading_s and answering_s):
        return found
    found = found._replace(
        prefill_time_share=reading_s / (reading_s + answering_s),
        prefill_queue_share=trace.waiting_share(prefill=True),
        decode_queue_share=trace.waiting_share(prefill=False),
        transfer_share=trace.deferred_share(),
    )
    return found._replace(bottleneck=_bottleneck(found))


def _bottleneck(found: Sides) -> Literal["prefill", "decode", "link"]:
    """Return the part that limited the run.

    Waiting for a KV cache is looked at first, since it holds memory on both sides and so makes queues there too.
    """
    if (found.transfer_share or 0) >= MOSTLY:
        return "link"
    at_prefill, at_decode = found.prefill_queue_share or 0, found.decode_queue_share or 0
    if max(at_prefill, at_decode) >= MOSTLY and at_prefill != at_decode:
        return "prefill" if at_prefill > at_decode else "decode"
    if (found.link_use_share or 0) >= BUSY_LINK_SHARE:
        return "link"
    return "prefill" if (found.prefill_time_share or 0) >= MOSTLY else "decode"


def _transport(run: Observed) -> str | None:
    moved = run.samples.get("link") if run.samples else None
    return transport(moved["tcp"][-1] or 0, moved["rdma"][-1] or 0) if moved else None


def _link_use(run: Observed) -> float | None:
    """Return the share of the link's speed that the run used, if it used the transport whose speed was measured."""
    link = run.record.provenance.link
    if not (link and run.trace and _transport(run) == link.transport):
        return None
    bytes_s = run.trace.link_bytes_s(link.transport)
    return None if bytes_s is None else 8 * bytes_s / 1e9 / link.gbit_s


def no_rdma(run: Observed) -> Finding | Status:
    link = run.record.provenance.link
    used = _transport(run)
    if not (link and link.rdma_kind):
        return Status.CLEAR
    if used is None:
        return Status.NOT_CHECKED
    if used == "tcp":
        return Finding(
            "warning",
            f"The machines have {link.rdma_kind}, and their data went by TCP over {link.interface}.",
            link.rdma_problem or "Check that the network between them carries RDMA, and that env does not turn it off.",
        )
    if link.gpu_direct is False:
        return Finding(
            "warning",
            "A machine's driver has no GPUDirect RDMA, so its data went through the host's memory.",
            "Load nvidia_peermem, or use NVIDIA's open kernel modules.",
        )
    return Status.CLEAR


def slow_link(run: Observed) -> Finding | Status:
    link = run.record.provenance.link
    if not (link or run.record.prefill):
        return Status.CLEAR
    found = sides(run)
    remedy = "Rent machines with a faster network between them, or for one machine with NVLink."
    if (found.transfer_share or 0) >= MOSTLY:
        evidence = f"Of the requests at the decoding side, {found.transfer_share:.0%} were waiting for their KV cache."
        return Finding("warning", evidence, remedy)
    if link and (found.link_use_share or 0) >= BUSY_LINK_SHARE and found.bottleneck in (None, "link"):
        evidence = f"The run used {found.link_use_share:.0%} of the link's {link.gbit_s:.3g} Gbit/s."
        return Finding("warning", evidence, remedy)
    return Status.NOT_CHECKED if found.link_use_share is None and found.transfer_share is None else Status.CLEAR
