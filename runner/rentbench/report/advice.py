"""A sizing as a recommendation in sentences, and as a table. templates/advice.js says the same in the page."""

from collections.abc import Iterator
from typing import NamedTuple

from ..plugins.plugin_utils.records.load import Demand
from ..plugins.plugin_utils.text import counted
from .contests import Entry, rivals
from .figures import BASIS, Basis, styled
from .needs import Api
from .sizing import FARTHEST, HOURS_PER_MONTH, Fleet, Sizing
from .tables import Table, Value, missed, verdict_label
from .words import NO_FIGURE, amount, latency_column, latency_title, listing, money, shown_latencies, unit_price, wait

PER_SECOND = "requests a second"
COLUMNS = ["Choice", "Machines", "$ a month", "Spare at the peak", "Req/s each"]
COLUMNS_OF_ONE = ["Machine", "$ a month", "Req/s"]  # where there is no demand


class Advice(NamedTuple):
    title: str
    reasons: list[str]
    assumptions: str = ""
    trust: str = ""
    run: str = ""  # the id in the page of the winner's run


def advise(sizing: Sizing, basis: Basis = BASIS) -> Advice:
    contest, demand = sizing.contest, sizing.demand
    if not sizing.fleets:
        lacking = [f"No machine has both a price and {contest.needed}.", *contest.unranked(sizing.prices)]
        return Advice("No machine can be recommended.", [*lacking, *_against_apis(sizing)])
    winner = sizing.fleets[0]
    if not demand:
        cheapest, (first, _) = contest.cheapest(sizing.prices, basis), contest.by_cost(sizing.prices, basis)[0]
        fleet = next(fleet for fleet in sizing.fleets if fleet.entry == first)
        machine = f"One machine of {first.name} costs {money(fleet.machine_usd)} a month. {_serves(sizing, first)}"
        reasons = [cheapest.detail, machine, *_against_apis(sizing), *sizing.remarks]
        title = f"The cheapest tokens come from {cheapest.name}."
        return Advice(title, reasons, _assumptions(sizing, first), cheapest.trust, cheapest.run)

    by_entry = {fleet.entry: fleet for fleet in sizing.fleets}
    others = [by_entry[entry] for entry in rivals(list(by_entry))]
    close = next(filter(sizing.could_undercut, others), None)
    usd, own = winner.usd(demand.peak), _fleet(winner, demand)
    verb = "Own" if winner.entry.cell.owned else "Rent"
    title, reasons = f"{verb} {own}.", []
    api = min(sizing.needs.apis, key=lambda one: sizing.api_usd(one) or 0, default=None)
    if api and (bill := sizing.api_usd(api) or 0) < usd:
        title, reasons = f"Use the API {api.name}, for {money(bill)} a month.", [f"The cheapest fleet is {own}."]
    reasons.append(
        f"{_serves(sizing, winner.entry)} That was measured {winner.entry.best.when}. The fleet has"
        f" {styled(sizing.spare(winner.entry), 'share')} to spare at the peak, and at the average demand a million"
        f" input + output tokens cost {styled(sizing.usd_per_mtok(usd), 'usd')}."
    )
    if close:
        reasons.append(f"Too close to call: within the noise of the runs, {_fleet(close, demand)}, could cost less.")
    elif others:
        ratio = styled(others[0].usd(demand.peak) / usd, "ratio")
        reasons.append(f"Next is {_fleet(others[0], demand)}, which is {ratio} the cost.")
    reasons += [*_changes(sizing, demand), *_against_apis(sizing), *contest.unranked(sizing.prices), *sizing.remarks]
    trust = "\n".join(fleet.entry.trust for fleet in (winner, *([close] if close else others[:1])))
    return Advice(title, reasons, _assumptions(sizing, winner.entry), trust, winner.entry.best.anchor)


def _fleet(fleet: Fleet, demand: Demand) -> str:
    machines = counted(fleet.machines(demand.peak), "machine")
    return f"{machines} of {fleet.entry.name}, for {money(fleet.usd(demand.peak))} a month"


def _serves(sizing: Sizing, entry: Entry) -> str:
    known = {name: ms for name in shown_latencies(sizing.contest.objective) if (ms := entry.best.latencies.get(name))}
    waits = [f"the {latency_title(name)} takes {wait(ms)}" for name, ms in known.items()]
    served = f"Each machine serves {amount(entry.best.requests_s)} {PER_SECOND}"
    return f"{served}, at which {listing(waits)}." if waits else f"{served}."


def _changes(sizing: Sizing, demand: Demand) -> Iterator[str]:
    winner, (below, above) = sizing.fleets[0], sizing.changes
    found = [
        f"to {change.to.entry.name} if the peak {way} {amount(change.demand)} {PER_SECOND}"
        for change, way in ((below, "falls to"), (above, "rises above"))
        if change
    ]
    if found:
        yield f"The cheapest fleet changes {', and '.join(found)}."
    elif len(sizing.fleets) > 1 and (machines := winner.machines(demand.peak)) <= FARTHEST:
        farthest = amount((machines + FARTHEST) * winner.usable)
        yield f"No other fleet is cheaper at any peak up to {farthest} {PER_SECOND}."


def _against_apis(sizing: Sizing) -> Iterator[str]:
    for api in sizing.needs.apis:
        prices = f"{unit_price(api.input_usd)} and {unit_price(api.output_usd)} per million input and output tokens"
        bill = f"{money(sizing.api_usd(api))} a month, at " if sizing.demand else ""
        said = [f"The API {api.name} costs {bill}{prices}."]
        if even := sizing.break_even(api):
            first, lasting = amount(even.first), amount(even.lasting)
            above = f"cheaper than {api.name} above a peak of {first} {PER_SECOND}"
            said.append(
                f"Your own machines are {above}."
                if first == lasting
                else f"Your own machines are first {above}, and always above {lasting}."
            )
        elif sizing.fleets:
            said.append(f"Your own machines are not cheaper than {api.name} at any demand.")
        yield " ".join(said)


def _assumptions(sizing: Sizing, entry: Entry) -> str:
    contest, demand = sizing.contest, sizing.demand
    limits = [f"the {latency_title(name)} within {wait(ms)}" for name, ms in contest.objective.items()]
    said = [f"The objective is {listing(limits)}." if limits else "There is no limit on latency."]
    if demand:
        origin = "" if sizing.needs.demand else f", {demand_origin(sizing.contest.is_replay)}"
        said.append(f"The peak is {amount(demand.peak)} {PER_SECOND} and the average {amount(demand.average)}{origin}.")
    if demand or sizing.needs.apis:
        said.append(f"At least {amount(sizing.needs.headroom * 100)}% of each machine stays free at the peak.")
    price, *others = (unit_price(sizing.prices[offer]) for offer in entry.cell.tariff.offers)
    prefill = "".join(f" and {other} for the prefill" for other in others)
    said.append(f"A machine is paid for all {HOURS_PER_MONTH} hours of a month, at {price} per GPU-hour{prefill}.")
    if sizing.needs.apis:
        inputs, outputs = map(amount, sizing.tokens)
        said.append(
            f"An API is paid for {inputs} input and {outputs} output tokens a request, with no discount for cached"
            " prompts. Its speed and quality were not measured."
        )
    if sizing.needs.apis and demand and demand.average < demand.peak:
        said.append(f"At other demands, the average stays {styled(demand.average / demand.peak, 'share')} of the peak.")
    return " ".join(said)


def demand_origin(is_replay: bool) -> str:
    if is_replay:
        return "which is the mean rate of the replay, whose bursts are part of the measurement"
    return "as in the trace's busiest minute and in the whole trace"


def choices(sizing: Sizing) -> list[Fleet | Api]:
    """The fleets and the APIs, cheapest first."""
    found: list[Fleet | Api] = [*sizing.fleets, *sizing.needs.apis]
    return sorted(found, key=lambda choice: round(monthly(sizing, choice) or 0, 6))


def monthly(sizing: Sizing, choice: Fleet | Api) -> float | None:
    if isinstance(choice, Api):
        return sizing.api_usd(choice)
    return choice.usd(sizing.demand.peak) if sizing.demand else None


def table(sizing: Sizing) -> Table:
    """After those with a cost come the cells that have no price, and the nearest run of each that is not ranked."""
    contest, names = sizing.contest, shown_latencies(sizing.contest.objective)
    priced = {fleet.entry for fleet in sizing.fleets}

    def row(entry: Entry, usd: float | None, verdict: str = "") -> list[Value]:
        machines, spare = (None, None) if verdict else (sizing.machines(entry), sizing.spare(entry))
        figures = (amount(machines), money(usd), styled(spare, "share")) if sizing.demand else (money(usd),)
        served = amount(entry.best.requests_s), *(wait(entry.best.latencies.get(name)) for name in names)
        return [entry.name, *figures, *served, verdict or verdict_label(entry.assessment)]

    rows: list[list[Value]] = []
    for choice in choices(sizing):
        usd = monthly(sizing, choice)
        if isinstance(choice, Fleet):
            rows.append(row(choice.entry, usd or choice.machine_usd))
        elif sizing.demand:
            rows.append([f"API {choice.name}", NO_FIGURE, money(usd), *[NO_FIGURE] * (2 + len(names)), "not measured"])
    rows += [row(entry, None) for entry in contest.entries if entry not in priced]
    rows += [row(entry, None, missed(entry, contest.objective)) for entry in contest.nearest]
    columns = COLUMNS if sizing.demand else COLUMNS_OF_ONE
    return Table(contest.heading, [*columns, *map(latency_column, names), "Verdict"], rows)
