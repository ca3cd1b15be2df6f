"""The report's tables, in one form for the page, the Markdown file and the terminal."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..analysis.findings import Assessment
from ..analysis.findings.meanings import MEANINGS
from ..analysis.runs.metrics import mean_of_known
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.text import counted
from .cells import Cell
from .contests import Contest, Entry
from .figures import Figure, PriceTable, cost, styled, throughput
from .points import Point
from .words import NO_FIGURE, amount, latency_column, shown_latencies, wait

Value = str | Figure
COST_COLUMNS = ["$/M output tokens", "$/M input + output tokens"]
THROUGHPUT_COLUMN = "Tok/s, {basis}"
RATE_COLUMN = "Offered req/s"
SERVED_COLUMN = "Req/s"
PERPLEXITY_COLUMN = "Perplexity"
TIE_COLUMN = "Ties at $/GPU-hour"
RANKING_CAPTION = (
    "Each machine at its best layout and load. A layout is replicas × the GPUs in one: TP is tensor parallel, "
    "PP pipeline parallel, DP data-parallel attention and EP expert parallel. “Ties at” is the price at which an offer "
    "would cost the same per token as the cheapest other one. A machine that misses the objective shows its "
    "nearest run."
)
_FIGURE = re.compile(rf"[\d,.$±%×{NO_FIGURE}]*( m?s)?")


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]  # {basis} stands for the name of the token basis
    rows: list[list[Value]]
    conclusions: Sequence[str] = ()  # sentences that go above it

    @property
    def legend(self) -> list[str]:
        """What each finding means that a verdict in it names."""
        texts = (value.partition(": ") for row in self.rows for value in row if isinstance(value, str))
        names = (name for verdict, _, found in texts if verdict in ("warning", "invalid") for name in found.split(", "))
        return [f"{name}: {MEANINGS[name]}." for name in sorted(set(names) & MEANINGS.keys())]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds only figures, and so aligns to the right."""
        return [
            all(isinstance(row[index], Figure) or _FIGURE.fullmatch(str(row[index])) for row in self.rows)
            for index in range(len(self.columns))
        ]


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    tables: list[Table]
    in_terminal: bool = False
    is_prose: bool = False  # its rows can be read without their headings


def verdict_label(assessment: Assessment) -> str:
    if assessment.findings:
        return f"{assessment.verdict}: {', '.join(assessment.findings)}"
    return f"valid: {counted(len(assessment.not_checked), 'check')} not made" if assessment.not_checked else "valid"


def missed(entry: Entry, objective: Mapping[str, float]) -> str:
    """Why a cell's nearest run does not compete."""
    if not entry.best.kept_up:
        return "fell behind"
    return "misses the objective" if objective.keys() <= entry.best.latencies.keys() else "latency not reported"


def number(value: float | None, form: str = ",.0f") -> str:
    return NO_FIGURE if value is None else format(value, form)


def load_text(point: Point) -> str:
    return "recorded" if point.record.rate == "recorded" else number(point.load, "g" if point.record.rate else "d")


def costs(point: Point) -> list[Value]:
    return [cost(point).on("output"), cost(point).on("total")]


def ranked_cells(contest: Contest, prices: PriceTable) -> list[Cell]:
    """The cells in order of cost, followed by those with no price and then those with no usable run."""
    priced = [entry.cell for entry, _ in contest.by_cost(prices)]
    return list(dict.fromkeys([*priced, *(entry.cell for entry in contest.entries), *contest.cells]))


def ranking(contest: Contest, prices: PriceTable) -> Table:
    ties, latencies = contest.tie_prices(prices), shown_latencies(contest.objective)
    entries, nearest = ({entry.cell: entry for entry in some} for some in (contest.entries, contest.nearest))
    noise = ["Noise"] if any(entry.best.margin is not None for entry in contest.entries) else []
    load = RATE_COLUMN if contest.at_rates else "Concurrency"
    scored = [PERPLEXITY_COLUMN] if any(cell.quality for cell in contest.cells) else []
    measured = [*scored, THROUGHPUT_COLUMN, *noise, SERVED_COLUMN, *map(latency_column, latencies), "Layout", load]

    def figures(cell: Cell, point: Point) -> list[Value]:
        perplexity = [number(cell.quality.score.perplexity if cell.quality else None, ",.2f") for _ in scored]
        margin = [NO_FIGURE if point.margin is None else f"±{point.margin:.1%}" for _ in noise]
        waits = (wait(point.latencies.get(name)) for name in latencies)
        placing = point.record.layout.label, load_text(point)
        return [*perplexity, throughput(point), *margin, amount(point.requests_s), *waits, *placing]

    rows: list[list[Value]] = []
    no_costs: list[Value] = [NO_FIGURE, NO_FIGURE]
    for cell in ranked_cells(contest, prices):
        if entry := entries.get(cell):
            tie, verdict = styled(ties.get(entry), "usd"), verdict_label(entry.assessment)
            rows.append([entry.name, *costs(entry.best), *figures(*entry), tie, verdict])
        elif entry := nearest.get(cell):
            rows.append([entry.name, *no_costs, *figures(*entry), NO_FIGURE, missed(entry, contest.objective)])
        else:
            rows.append([cell.label, *no_costs, *[NO_FIGURE] * (len(measured) + 1), verdict_label(cell.assessment)])
    return Table(contest.heading, ["GPUs", *COST_COLUMNS, *measured, TIE_COLUMN, "Verdict"], rows)


def usual_baseline(contests: Sequence[Contest]) -> str | None:
    """The GPU type that is in the most contests. A tie goes to the type that is most often the slowest."""
    present, slowest = Counter[str](), Counter[str]()
    for entries in filter(None, (contest.entries for contest in contests)):
        present.update(sorted({entry.best.record.gpu for entry in entries}))
        slowest[min(entries, key=lambda entry: entry.best.output_tok_s).best.record.gpu] += 1
    return max(present, key=lambda gpu: (present[gpu], slowest[gpu]), default=None)


def ratios(contests: Sequence[Contest], baseline: str | None) -> Section:
    tables = []
    for contest in contests:
        candidates = [entry for entry in contest.entries if entry.best.record.gpu == baseline]
        if candidates and len(contest.entries) > 1:
            base = min(candidates, key=lambda entry: entry.best.record.gpus)
            rows: list[list[Value]] = [
                [entry.name, throughput(entry.best) / throughput(base.best), cost(entry.best) / cost(base.best)]
                for entry in sorted(contest.entries, key=lambda entry: -entry.best.output_tok_s)
                if entry != base
            ]
            tables.append(Table(contest.heading, [f"Against {base.name}", "Throughput", "Cost per token"], rows))
    return Section("Ratios to a baseline", "Throughput above 1× is faster. Cost below 1× is cheaper.", tables)


def turns(contests: Sequence[Contest]) -> Section:
    columns = ["GPUs", "Turn", "Requests", "Prompt tokens", "Mean TTFT ms", "P99 TTFT ms", "Median TPOT ms"]
    tables = [Table(c.heading, columns, [row for entry in c.entries for row in _turn_rows(entry)]) for c in contests]
    caption = "Each machine at its best. TTFT is the time to the first token, and TPOT the time for each later one."
    return Section("Conversations by turn", caption, tables)


def _turn_rows(entry: Entry) -> Iterator[list[Value]]:
    turns = [turn for run in entry.best.runs if run.client for turn in run.client.per_turn_metrics if turn.completed]
    for index, repeats in group(turns, lambda turn: turn.turn_index).items():
        requests = sum(turn.completed for turn in repeats)
        latencies = zip(*((turn.mean_ttft_ms, turn.p99_ttft_ms, turn.median_tpot_ms) for turn in repeats), strict=True)
        yield [
            entry.name,
            str(index + 1),
            number(requests),
            number(sum(turn.total_input_tokens for turn in repeats) / requests),
            *(number(mean_of_known(values), ",.1f") for values in latencies),
        ]


def energy(contests: Sequence[Contest]) -> Section:
    tables = []
    for contest in contests:
        rows: list[list[Value]] = [
            [entry.name, number(metrics.mean_power_w), number(metrics.joules_per_output_token, ",.3f")]
            for entry in contest.entries
            if (metrics := entry.best.metrics).mean_power_w
        ]
        tables.append(Table(contest.heading, ["GPUs", "Mean power W", "Joules per output token"], rows))
    return Section(
        "Energy", "The power that the GPUs in use report under load. The rest of the machine is not included.", tables
    )
