"""Whether a run's number can be trusted, decided from its record alone. docs/findings.md gives each threshold."""

from collections.abc import Callable

from ...plugins.plugin_utils.records import validity
from ...plugins.plugin_utils.records.validity import Finding, Status, on_every_host
from . import endpoint, imported, shortfalls, teams, traffic
from .verdict import Assessment, Observed, Verdict

__all__ = ["CHECKS", "Assessment", "Finding", "Observed", "Verdict", "assess"]

# Only the first group can make a run invalid.
CHECKS: dict[str, Callable[[Observed], Finding | Status]] = {
    **validity.CHECKS,
    "record-changed": shortfalls.record_changed,
    "paced": shortfalls.paced,
    "fell-behind": traffic.fell_behind,
    "left-out": traffic.left_out,
    "unlike-file": traffic.unlike_file,
    "no-nvlink-sharp": on_every_host(shortfalls.no_nvlink_sharp),
    "slow-nvlink": on_every_host(shortfalls.slow_nvlink),
    "imbalance": shortfalls.imbalance,
    "kv-starved": shortfalls.kv_starved,
    "batch-limit": shortfalls.batch_limit,
    "drifting": shortfalls.drifting,
    "short-run": shortfalls.short_run,
    "client-bound": shortfalls.client_bound,
    "api-server-bound": shortfalls.api_server_bound,
    "cpu-quota": on_every_host(shortfalls.cpu_quota),
    "cpu-contention": on_every_host(shortfalls.cpu_contention),
    "throttled": on_every_host(shortfalls.throttled),
    "slow-kernels": shortfalls.slow_kernels,
    "store-unused": shortfalls.store_unused,
    "no-rdma": teams.no_rdma,
    "slow-link": teams.slow_link,
}


def assess(run: Observed) -> Assessment:
    checks = CHECKS | endpoint.CHECKS if run.record.evidence.server else CHECKS
    if run.record.origin == "imported":
        checks = checks | imported.CHECKS
    return Assessment.of({name: check(run) for name, check in checks.items()})
