"""The figures that a report gives for a run, and their average over repeats."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from ...plugins.plugin_utils.records.client_result import Turn
from ...plugins.plugin_utils.records.run_folder import CounterName
from ..findings import Observed
from ..findings.shortfalls import steady_output_tok_s

LATENCY_COLUMNS = ("mean_ttft_ms", "p99_ttft_ms", "median_tpot_ms")


class Metrics(NamedTuple):
    """The names are columns of runs.csv and summary.csv."""

    output_tok_s: float | None = None
    total_tok_s: float | None = None
    steady_output_tok_s: float | None = None
    requests_s: float | None = None
    duration_s: float | None = None
    mean_ttft_ms: float | None = None
    p99_ttft_ms: float | None = None
    median_tpot_ms: float | None = None
    first_turn_ttft_ms: float | None = None
    later_turns_ttft_ms: float | None = None
    prefix_hit_rate: float | None = None
    store_hit_rate: float | None = None
    mean_power_w: float | None = None
    joules_per_output_token: float | None = None
    draft_acceptance: float | None = None


def measure(run: Observed) -> Metrics:
    window, trace = run.window, run.trace
    if window is None:
        return Metrics()
    power = trace.mean_power_w() if trace else None
    turns = run.client.per_turn_metrics if run.client else []
    return Metrics(
        output_tok_s=window.output_tok_s,
        total_tok_s=window.total_tok_s,
        steady_output_tok_s=steady_output_tok_s(run),
        requests_s=window.requests_s,
        duration_s=None if run.client and run.client.is_nominal else window.seconds,
        **{name: window.latency_ms.get(name) for name in LATENCY_COLUMNS},
        first_turn_ttft_ms=_mean_ttft_ms(turns[:1]),
        later_turns_ttft_ms=_mean_ttft_ms(turns[1:]),
        prefix_hit_rate=_hit_rate(run, "prefix_hits"),
        store_hit_rate=_hit_rate(run, "external_hits"),
        mean_power_w=power,
        joules_per_output_token=power / window.output_tok_s if power and window.output_tok_s else None,
        draft_acceptance=_draft_acceptance(run),
    )


def _draft_acceptance(run: Observed) -> float | None:
    """Return the share of the draft tokens that the model kept, where the engines speculate."""
    accepted, drafted = run.total("accepted_tokens"), run.total("draft_tokens")
    return accepted / drafted if accepted is not None and drafted else None


def _hit_rate(run: Observed, counter: CounterName) -> float | None:
    """Return cached tokens as a share of all prompt tokens."""
    hits, prompts = run.where_read(counter), run.total("prompt_tokens")
    return hits / prompts if hits is not None and prompts else None


def _mean_ttft_ms(turns: Sequence[Turn]) -> float | None:
    timed = [(turn.mean_ttft_ms, turn.completed) for turn in turns if turn.mean_ttft_ms and turn.completed]
    return fmean([ms for ms, _ in timed], [requests for _, requests in timed]) if timed else None


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def average(repeats: Sequence[Metrics]) -> Metrics:
    return Metrics(*map(mean_of_known, zip(*repeats, strict=True)))
