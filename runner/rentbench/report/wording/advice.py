"""A sizing as a recommendation in sentences. The page's advice.js says the same for other needs."""

from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.figures import BASIS, Basis
from ...analysis.rankings import Entry, rivals
from ...analysis.sizing import FARTHEST, HOURS_PER_MONTH, Fleet, Sizing
from ...plugins.plugin_utils.records.load import Demand
from ...plugins.plugin_utils.text import counted
from . import answers
from .amounts import (
    amount,
    latency_title,
    listing,
    money,
    shown_latencies,
    styled,
    unit_price,
    wait,
)

PER_SECOND = "requests a second"


class Advice(NamedTuple):
    title: str
    reasons: list[str]
    assumptions: str = ""
    trust: str = ""
    run: str = ""  # the id in the page of the winner's run


def advise(sizing: Sizing, basis: Basis = BASIS) -> Advice:
    if not sizing.fleets:
        reason = f"No machine has both a price and {answers.needed(sizing.ranking)}."
        unranked = answers.unranked(sizing.ranking, sizing.prices)
        return Advice("No machine can be recommended.", [reason, *unranked, *_against_apis(sizing)])
    return _for_demand(sizing, sizing.demand) if sizing.demand else _for_one_machine(sizing, basis)


def _for_one_machine(sizing: Sizing, basis: Basis) -> Advice:
    cheapest = answers.cheapest(sizing.ranking, sizing.prices, basis)
    first, _ = sizing.ranking.by_cost(sizing.prices, basis)[0]
    fleet = next(fleet for fleet in sizing.fleets if fleet.entry == first)
    machine = f"One machine of {first.name} costs {money(fleet.machine_usd)} a month. {_serves(sizing, first)}"
    reasons = [cheapest.detail, machine, *_against_apis(sizing), *sizing.remarks]
    title = f"The cheapest tokens come from {cheapest.name}."
    return Advice(title, reasons, _assumptions(sizing, first), cheapest.trust, cheapest.run)


def _for_demand(sizing: Sizing, demand: Demand) -> Advice:
    winner = sizing.fleets[0]
    usd = winner.usd(demand.peak)
    api = min(sizing.needs.apis, key=lambda one: sizing.api_usd(one) or 0, default=None)
    api_usd = sizing.api_usd(api) if api else None
    if api and api_usd is not None and api_usd < usd:
        title = f"Use the API {api.name}, for {money(api_usd)} a month."
        reasons = [f"The cheapest fleet is {_fleet(winner, demand)}."]
    else:
        title = f"{'Own' if winner.entry.cell.owned else 'Rent'} {_fleet(winner, demand)}."
        reasons = []
    reasons.append(
        f"{_serves(sizing, winner.entry)} That was measured {winner.entry.best.when}. The fleet has"
        f" {styled(sizing.spare(winner.entry), 'share')} to spare at the peak, and at the average demand a million"
        f" input + output tokens cost {styled(sizing.usd_per_mtok(usd), 'usd')}."
    )

    by_entry = {fleet.entry: fleet for fleet in sizing.fleets}
    others = [by_entry[entry] for entry in rivals(list(by_entry))]
    close = next(filter(sizing.could_undercut, others), None)
    if close:
        reasons.append(f"Too close to call: within the noise of the runs, {_fleet(close, demand)}, could cost less.")
    elif others:
        ratio = styled(others[0].usd(demand.peak) / usd, "ratio")
        reasons.append(f"Next is {_fleet(others[0], demand)}, which is {ratio} the cost.")
    reasons += [*_changes(sizing, demand), *_against_apis(sizing)]
    reasons += [*answers.unranked(sizing.ranking, sizing.prices), *sizing.remarks]
    compared = [close] if close else others[:1]
    trust = "\n".join(answers.trust(fleet.entry) for fleet in (winner, *compared))
    return Advice(title, reasons, _assumptions(sizing, winner.entry), trust, answers.anchor(winner.entry.best.runs[0]))


def _fleet(fleet: Fleet, demand: Demand) -> str:
    machines = counted(fleet.machines(demand.peak), "machine")
    return f"{machines} of {fleet.entry.name}, for {money(fleet.usd(demand.peak))} a month"


def _serves(sizing: Sizing, entry: Entry) -> str:
    latencies = entry.best.latencies
    known = [name for name in shown_latencies(sizing.ranking.objective) if name in latencies]
    waits = [f"the {latency_title(name)} takes {wait(latencies[name])}" for name in known]
    served = f"Each machine serves {amount(entry.best.requests_s)} {PER_SECOND}"
    return f"{served}, at which {listing(waits)}." if waits else f"{served}."


def _changes(sizing: Sizing, demand: Demand) -> Iterator[str]:
    winner = sizing.fleets[0]
    machines = winner.machines(demand.peak)
    below, above = sizing.changes
    found = [
        f"to {change.to.entry.name} if the peak {way} {amount(change.demand)} {PER_SECOND}"
        for change, way in ((below, "falls to"), (above, "rises above"))
        if change
    ]
    if found:
        yield f"The cheapest fleet changes {', and '.join(found)}."
    elif len(sizing.fleets) > 1 and machines <= FARTHEST:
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
    ranking, demand = sizing.ranking, sizing.demand
    limits = [f"the {latency_title(name)} within {wait(ms)}" for name, ms in ranking.objective.items()]
    said = [f"The objective is {listing(limits)}." if limits else "There is no limit on latency."]
    if demand:
        origin = "" if sizing.needs.demand else f", {demand_origin(sizing.ranking.is_replay)}"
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
