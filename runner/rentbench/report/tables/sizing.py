"""The table of every choice for a buyer's needs. The page's advice.js makes the same for other needs."""

from ...analysis.rankings import Entry
from ...analysis.sizing import Fleet, Sizing
from ..wording.amounts import NO_FIGURE, amount, latency_column, money, shown_latencies, styled, wait
from .table import Table, Value, missed, verdict_label

SIZING_COLUMNS = ["Choice", "Machines", "$ a month", "Spare at the peak", "Req/s each"]
COLUMNS_OF_ONE = ["Machine", "$ a month", "Req/s"]  # where there is no demand


def sizing_table(sizing: Sizing) -> Table:
    """Return the choices that have a cost, then the cells with no price, then those that miss the objective."""
    ranking = sizing.ranking
    latencies = shown_latencies(ranking.objective)

    def row(entry: Entry, usd: float | None, why_not_ranked: str = "") -> list[Value]:
        machines, spare = (None, None) if why_not_ranked else (sizing.machines(entry), sizing.spare(entry))
        figures = (amount(machines), money(usd), styled(spare, "share")) if sizing.demand else (money(usd),)
        waits = [wait(entry.best.latencies.get(name)) for name in latencies]
        verdict = why_not_ranked or verdict_label(entry.assessment)
        return [entry.name, *figures, amount(entry.best.requests_s), *waits, verdict]

    rows: list[list[Value]] = []
    for choice in sizing.choices:
        usd = sizing.monthly_usd(choice)
        if isinstance(choice, Fleet):
            rows.append(row(choice.entry, usd or choice.machine_usd))
        elif sizing.demand:
            unknown = [NO_FIGURE] * (2 + len(latencies))
            rows.append([f"API {choice.name}", NO_FIGURE, money(usd), *unknown, "not measured"])
    priced = {fleet.entry for fleet in sizing.fleets}
    rows += [row(entry, None) for entry in ranking.entries if entry not in priced]
    rows += [row(entry, None, missed(entry, ranking.objective)) for entry in ranking.nearest]
    columns = SIZING_COLUMNS if sizing.demand else COLUMNS_OF_ONE
    return Table(ranking.heading, [*columns, *map(latency_column, latencies), "Verdict"], rows)
