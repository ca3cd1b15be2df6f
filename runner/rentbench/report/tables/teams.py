"""The cells that several machines or two kinds of replica served: which part was the limit, and the link."""

from collections.abc import Sequence

from ...analysis.findings.teams import Sides
from ...analysis.rankings import Entry, Ranking
from ...plugins.plugin_utils.records.record import TeamLink
from ..wording.amounts import NO_FIGURE, styled
from ..wording.names import entry_name, heading
from .table import Section, Table, Value

_CAPTION = (
    "Each at its best point. A queue is the share of the time in which requests waited for room at one side. The link's"
    " speed is from an all-reduce before the weights were loaded. That of a KV transfer is for one GPU, as the"
    " engines timed it before the load began."
)
_CONCLUSIONS = {
    "prefill": "the prefill was the bottleneck, so more GPUs for it should serve more",
    "decode": "decoding was the bottleneck, so fewer GPUs for the prefill may serve as much",
    "link": "handing over the KV caches was the bottleneck, so more GPUs would not help",
}


def section(rankings: Sequence[Ranking]) -> Section:
    tables = []
    for ranking in rankings:
        entries = [entry for entry in ranking.entries if entry.best.sides != Sides()]
        described = list(map(_described, entries))
        columns = [name for name in (described[0] if described else ()) if any(row[name] for row in described)]
        rows: list[list[Value]] = [[row[name] or NO_FIGURE for name in columns] for row in described]
        bottlenecks = [(entry_name(entry), entry.best.sides.bottleneck) for entry in entries]
        conclusions = [f"On {name}, {_CONCLUSIONS[side]}." for name, side in bottlenecks if side]
        tables.append(Table(heading(ranking), columns, rows, conclusions))
    return Section("Teams and separate prefill", _CAPTION, tables)


def _described(entry: Entry) -> dict[str, str | None]:
    sides, link = entry.best.sides, entry.best.record.provenance.link
    transfer = entry.best.record.evidence.kv_transfer
    shares = {
        "Time in prefill": sides.prefill_time_share,
        "Queue at prefill": sides.prefill_queue_share,
        "Queue at decode": sides.decode_queue_share,
        "Awaiting KV": sides.transfer_share,
        "Link in use": sides.link_use_share,
    }
    return {
        "GPUs": entry_name(entry),
        "Bottleneck": sides.bottleneck,
        **{name: None if share is None else styled(share, "share") for name, share in shares.items()},
        "Link Gbit/s": _link_speed(link, sides.transport) if link else None,
        "KV transfer Gbit/s": f"{transfer.gbit_s:.3g}" if transfer else None,
        "Transport": sides.transport and sides.transport.upper(),
        "Firewall": ("yes" if link.firewall else "no") if link else None,
    }


def _link_speed(link: TeamLink, used: str | None) -> str:
    """Write the link's speed, with the transport that it was measured by if the run used another."""
    speed = f"{link.gbit_s:.3g}"
    return speed if link.transport == used else f"{speed} by {link.transport.upper()}"
