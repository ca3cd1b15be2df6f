"""A sizing as the figures that sentences.yml has blanks for. The page's figures.js gives the same for other needs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from ...analysis.findings import Verdict
from ...analysis.fleets import Fleet
from ...analysis.noise import UNKNOWN_MARGIN
from ...analysis.rankings import Entry
from ...analysis.sizing import FARTHEST, Bill, Choice, Sizing
from ...plugins.plugin_utils.config.money import source_of
from ...plugins.plugin_utils.config.offers import offer_title
from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.text import one_line
from . import facts, names
from .amounts import BASIS_NAMES, amount, latency_title, shown_latencies

MOST_CLOSE = 2  # choices that are named as too close to call
VERDICTS = get_args(Verdict)  # from the best to the worst
Figures = dict[str, Any]


def of_sizing(sizing: Sizing) -> Figures:
    winner, runner_up, close = sizing.winner, sizing.runner_up, sizing.close[:MOST_CLOSE]
    fleet = sizing.fleets[0] if sizing.fleets else None
    lasting = next(filter(_is_lasting, sizing.choices), None) if winner else None
    kinds = sizing.cheapest_of_each_kind if sizing.hours else []
    named = [winner, runner_up, *close]

    def each(choices: Iterable[Choice]) -> list[Figures]:
        return [of_choice(sizing, choice) for choice in choices]

    def one(choice: Choice | None) -> Figures | None:
        return of_choice(sizing, choice) if choice else None

    # Where an API wins clearly, nothing rests on the runs.
    weighed = [winner, *close, runner_up] if isinstance(winner, Fleet) else list(close)
    judged = [facts.of_entry(entry, sizing.ranking) for entry in _entries(weighed)]
    return {
        **of_needs(sizing),
        "winner": one(winner),
        "next": one(runner_up),
        "close": each(close),
        "also_close": each(choice for choice in close if choice is not runner_up),
        "fleet": one(fleet),
        "rival": one(fleet if isinstance(winner, Bill) else runner_up),
        "lasting": one(lasting) if lasting not in named else None,
        "other_kinds": each(kind for kind in kinds if kind not in named),
        "apis": [_api(sizing, bill, kinds) | {"is_named": bill in (*named, lasting)} for bill in sizing.bills],
        "api_matters": any(isinstance(choice, Bill) for choice in (winner, *close)),
        "prices": _prices(sizing, _entries([*named, fleet])),
        "sources": _sources(sizing),
        **of_runs(judged),
        **_unranked(sizing),
    }


def of_needs(sizing: Sizing) -> Figures:
    """Return the figures that do not depend on which choice wins."""
    ranking, demand = sizing.ranking, sizing.demand
    return {
        **facts.of_ranking(ranking),
        "demand": demand
        and {
            "peak": demand.peak,
            "average": demand.average,
            "share": demand.average / demand.peak,
            "varies": amount(demand.average) != amount(demand.peak),
            "hours": len(demand.hours),
            "replayed": sizing.is_replayed,
            "traced": not (sizing.needs.demand or sizing.is_replayed),
        },
        "headroom": sizing.headroom * 100,
        "objective": [{"latency": latency_title(name), "ms": ms} for name, ms in ranking.objective.items()],
        "latencies": [{"latency": latency_title(name)} for name in shown_latencies(ranking.objective)],
        "basis": BASIS_NAMES[sizing.basis],
        "input_tokens": sizing.tokens[0],
        "output_tokens": sizing.tokens[1],
        "assumed_noise": UNKNOWN_MARGIN,
    }


def of_runs(judged: Sequence[Figures]) -> Figures:
    """Return the figures on the evidence for some entries, with each finding once."""
    found = [finding | {"label": entry["measured_on"]} for entry in judged for finding in entry["findings"]]
    alike = group(found, lambda finding: (finding["meaning"], finding["invalid"])).values()
    return {
        "judged": list(judged),
        "measured": [same[0] for same in group(judged, lambda entry: entry["run"]).values()],
        "single": any(entry["margin"] is None for entry in judged),
        "imported": any(entry["imported"] for entry in judged),
        "warnings": [same[0] | {"labels": list(dict.fromkeys(one["label"] for one in same))} for same in alike],
    }


def of_choice(sizing: Sizing, choice: Choice) -> Figures:
    low, high = sizing.range(choice)
    costs = {"usd": choice.usd, "year": 12 * choice.usd, "per_mtok": sizing.usd_per_mtok(choice.usd)}
    costs |= {"low": low, "high": high if math.isfinite(high) else None, "is_exact": low == high}
    costs["ratio"] = choice.usd / sizing.choices[0].usd if sizing.choices[0].usd else None
    if isinstance(choice, Bill):
        return costs | {"api": True, **vars(choice.api)} | _waits(sizing, [])
    machine, *extra = (facts.of_entry(entry, sizing.ranking) for entry in choice.entries)
    return {
        **costs,
        **_waits(sizing, choice.entries),
        choice.kind: True,
        "machine": machine,
        "extra": extra[0] if extra else None,
        "is_twin": bool(extra) and extra[0]["run"] == machine["run"],
        "verdict": max((one["verdict"] for one in (machine, *extra)), key=VERDICTS.index),
        "machine_usd": choice.machine.usd,
        "kept": choice.kept,
        "fewest": min(choice.hourly, default=0),
        "added": max(choice.hourly, default=0),
        "spare": None if sizing.is_replayed else choice.spare,
        "at_most": sizing.is_at_most(choice),
        "at_least": sizing.is_at_least(choice),
        "batch": any(one["batch"] for one in (machine, *extra)),
        "lacks_capacity": any(one["lacks_capacity"] for one in (machine, *extra)),
    }


def of_costless(sizing: Sizing, entry: Entry, *, is_ranked: bool) -> Figures:
    """Return the figures of an entry that has no price, or that misses the objective."""
    waits = _waits(sizing, [entry])
    return {
        **waits,
        "machine": facts.of_entry(entry, sizing.ranking),
        "kept": sizing.count(entry) if is_ranked else None,
        "verdict": entry.assessment.verdict,
        "unranked": not is_ranked,
        "unreported": waits["waits"] != waits["known_waits"],
    }


def of_changes(sizing: Sizing) -> Figures:
    below, above = (one and {"demand": one.demand, "to": names.entry_name(one.to.entry)} for one in sizing.changes)
    unchanged_to = None
    if sizing.demand and len(sizing.fixed) > 1 and not (below or above) and sizing.fixed[0].kept <= FARTHEST:
        unchanged_to = (sizing.fixed[0].kept + FARTHEST) * sizing.fixed[0].machine.usable
    return {"below": below, "above": above, "unchanged_to": unchanged_to}


def _is_lasting(choice: Choice) -> bool:
    return isinstance(choice, Bill) or choice.machine.entry.cell.terms != "spot"


def _entries(choices: Iterable[Choice | None]) -> list[Entry]:
    return list(dict.fromkeys(entry for choice in choices if isinstance(choice, Fleet) for entry in choice.entries))


def _waits(sizing: Sizing, entries: Sequence[Entry]) -> Figures:
    """Return the latencies that are shown. Those of a mixed fleet are its slower machine's."""
    waits = []
    for name in shown_latencies(sizing.ranking.objective):
        known = [entry.best.latencies[name] for entry in entries if name in entry.best.latencies]
        waits.append({"latency": latency_title(name), "ms": max(known, default=None)})
    return {"waits": waits, "known_waits": [wait for wait in waits if wait["ms"] is not None]}


def _api(sizing: Sizing, bill: Bill, kinds: Sequence[Fleet]) -> Figures:
    first, lasting = sizing.break_even(bill.api) or (None, None)
    return of_choice(sizing, bill) | {
        "first": first,
        "always": lasting if amount(lasting) != amount(first) else None,
        "against": [
            {fleet.kind: True, "on_spot": not _is_lasting(fleet), "ratio": fleet.usd / bill.usd}
            for fleet in kinds
            if bill.usd
        ],
    }


def _prices(sizing: Sizing, entries: Sequence[Entry]) -> list[Figures]:
    offers = dict.fromkeys(offer for entry in entries for offer in entry.cell.tariff.offers)
    return [{"offer": one_line(offer_title(offer)), "usd": sizing.prices[offer]} for offer in offers]


def _sources(sizing: Sizing) -> list[Figures]:
    offers = {offer for cell in sizing.ranking.cells for offer in cell.tariff.offers}
    by_source = group(sorted(offers), lambda offer: source_of(sizing.prices.get(offer)))
    return [
        {"source": one_line(str(source)), "offers": [one_line(offer_title(offer)) for offer in own]}
        for source, own in by_source.items()
        if source
    ]


def _unranked(sizing: Sizing) -> Figures:
    ranking = sizing.ranking
    return {
        "unpriced": [entry.cell.label for entry in sizing.unpriced],
        "too_slow": [entry.cell.label for entry in ranking.nearest if entry.best.kept_up],
        "behind": [entry.cell.label for entry in ranking.nearest if not entry.best.kept_up],
    }
