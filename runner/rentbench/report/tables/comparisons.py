"""Tables that set a ranking's machines side by side: ratios to a baseline, turns of a conversation, and energy."""

from collections.abc import Iterator, Sequence

from ...analysis.figures import cost, throughput
from ...analysis.rankings import Entry, Ranking
from ...analysis.runs.metrics import mean_of_known
from ...plugins.plugin_utils.grouping import group
from ..wording.amounts import number
from ..wording.names import entry_name, heading
from .table import Section, Table, Value


def ratios(rankings: Sequence[Ranking], baseline: str | None) -> Section:
    tables = []
    for ranking in rankings:
        candidates = [entry for entry in ranking.entries if entry.best.record.gpu == baseline]
        if candidates and len(ranking.entries) > 1:
            base = min(candidates, key=lambda entry: (entry.best.record.gpus, not entry.cell.record.baseline))
            rows: list[list[Value]] = [
                [entry_name(entry), throughput(entry.best) / throughput(base.best), cost(*entry) / cost(*base)]
                for entry in sorted(ranking.entries, key=lambda entry: -entry.best.output_tok_s)
                if entry != base
            ]
            tables.append(
                Table(heading(ranking), [f"Against {entry_name(base)}", "Throughput", "Cost per token"], rows)
            )
    return Section(
        "Ratios to a baseline", "Throughput above 1× is faster. Cost below 1× is cheaper.", tables, is_narrow=True
    )


def turns(rankings: Sequence[Ranking]) -> Section:
    columns = ["GPUs", "Turn", "Requests", "Prompt tokens", "Mean TTFT ms", "P99 TTFT ms", "Median TPOT ms"]
    tables = [
        Table(heading(ranking), columns, [row for entry in ranking.entries for row in _turn_rows(entry)])
        for ranking in rankings
    ]
    caption = "Each machine at its best. TTFT is the time to the first token, and TPOT the time for each later one."
    return Section("Conversations by turn", caption, tables)


def _turn_rows(entry: Entry) -> Iterator[list[Value]]:
    turns = [turn for run in entry.best.runs if run.client for turn in run.client.per_turn_metrics if turn.completed]
    for index, repeats in group(turns, lambda turn: turn.turn_index).items():
        requests = sum(turn.completed for turn in repeats)
        latencies = zip(*((turn.mean_ttft_ms, turn.p99_ttft_ms, turn.median_tpot_ms) for turn in repeats), strict=True)
        yield [
            entry_name(entry),
            str(index + 1),
            number(requests),
            number(sum(turn.total_input_tokens for turn in repeats) / requests),
            *(number(mean_of_known(values), ",.1f") for values in latencies),
        ]


def energy(rankings: Sequence[Ranking]) -> Section:
    tables = []
    for ranking in rankings:
        rows: list[list[Value]] = []
        for entry in ranking.entries:
            metrics = entry.best.metrics
            if metrics.mean_power_w:
                rows.append(
                    [entry_name(entry), number(metrics.mean_power_w), number(metrics.joules_per_output_token, ",.3f")]
                )
        tables.append(Table(heading(ranking), ["GPUs", "Mean power W", "Joules per output token"], rows))
    return Section(
        "Energy",
        "The power that the GPUs in use report under load. The rest of the machine is not included.",
        tables,
        is_narrow=True,
    )
