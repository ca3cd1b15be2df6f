"""Checks of an imported run, by what its log or its settings show. It has no samples."""

from collections.abc import Callable

from ...plugins.plugin_utils.records import simulated, validity
from ...plugins.plugin_utils.records.validity import CACHED_SHARE, Finding, Status
from .verdict import Observed


def cache_hits(run: Observed) -> Finding | Status:
    logged = run.record.evidence.logged
    if logged is None or logged.cached_share is None or run.client is None:
        return validity.cache_hits(run)
    if logged.cached_share <= max(CACHED_SHARE, 1 / max(1, run.client.completed)):  # a client tries one prompt first
        return Status.NOT_CHECKED  # a log can lack some of the lines or replicas
    shown = f"The imported file shows a prefix cache hit rate of {logged.cached_share:.1%}"
    remedy = "Measure again with a new --seed, or with the server's prefix cache turned off."
    if logged.hits_are_doubtful:
        return Finding("warning", f"{shown}. Unless your own prompts recur as often, the cost is too low.", remedy)
    return Finding("invalid", f"{shown}, on random prompts.", remedy)


def _listed(settings: dict[str, str]) -> str:
    return ", ".join(dict.fromkeys(f"{name.replace('-', '_')} {value}" for name, value in settings.items()))


def synthetic_acceptance(run: Observed) -> Finding | Status:
    settings = simulated.stated(simulated.ACCEPTANCE, simulated.settings_text(run.record))
    if not settings:
        return Status.CLEAR
    return Finding(
        "invalid",
        f"The server accepted draft tokens at a made-up rate ({_listed(settings)}), whatever the model wrote.",
        "Measure again without that setting, on prompts like your own.",
    )


def dummy_weights(run: Observed) -> Finding | Status:
    settings = simulated.stated(simulated.WEIGHTS, simulated.settings_text(run.record))
    if not settings:
        return Status.CLEAR
    return Finding(
        "warning",
        f"The server did not run the real model ({_listed(settings)}). That changes which experts work, and which "
        "draft tokens are accepted.",
        "Measure again without that setting.",
    )


CHECKS: dict[str, Callable[[Observed], Finding | Status]] = {
    "cache-hits": cache_hits,
    "synthetic-acceptance": synthetic_acceptance,
    "dummy-weights": dummy_weights,
}
