"""What a report says of runs that went over a network."""

from collections.abc import Iterator, Sequence

from ..analysis.runs import Run


def notes(runs: Sequence[Run]) -> Iterator[str]:
    """One for each URL, with its latest round trip."""
    servers = {(run.record.settings or {}).get("url"): run.record.evidence.server for run in runs}
    for url, server in servers.items():
        if url and server:
            trip = "" if server.round_trip_ms is None else f" A round trip took {server.round_trip_ms:g} ms."
            yield f"{url} was measured over the network, which is part of every latency and can limit throughput.{trip}"
