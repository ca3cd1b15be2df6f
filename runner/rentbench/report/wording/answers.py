"""A ranking's cheapest and fastest machine in sentences. The page's answers.js says the same at other prices."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...analysis.figures import BASIS, Basis, PriceTable
from ...analysis.rankings import Entry, Ranking, level_with_first, rivals
from ...analysis.runs import Run
from ...plugins.plugin_utils.config.offers import offer_title
from ...plugins.plugin_utils.records import keys
from ...plugins.plugin_utils.text import counted, one_line
from .amounts import BASIS_NAMES, amount, listing, styled
from .meanings import MEANINGS


class Headline(NamedTuple):
    name: str
    detail: str
    trust: str = ""
    run: str = ""  # the id in the page of the winner's run


def cheapest(ranking: Ranking, prices: PriceTable, basis: Basis = BASIS) -> Headline:
    ranked = ranking.by_cost(prices, basis)
    left_out = unranked(ranking, prices)
    if not ranked:
        return Headline("No answer", " ".join([f"No GPU has both a price and {needed(ranking)}.", *left_out]))
    first, least = ranked[0]
    level = level_with_first(ranked)
    lead = _lead(ranked, lambda rival, usd: f"Next is {rival.name}, at {styled(usd / least, 'ratio')} the cost.")
    detail = f"{styled(least, 'usd')} per million {BASIS_NAMES[basis]} tokens, {conditions(first)}.{lead}"
    compared = level or rivals([entry for entry, _ in ranked])[:1]
    return Headline(
        name=" or ".join(entry.name for entry in (first, *level)),
        detail=" ".join([detail, *left_out]),
        trust="\n".join(trust(entry) for entry in (first, *compared)),
        run=anchor(first.best.runs[0]),
    )


def fastest(ranking: Ranking, basis: Basis = BASIS) -> Headline:
    ranked = ranking.by_speed(basis)
    if not ranked:
        return Headline("No answer", f"No GPU has {needed(ranking)}.")
    first, most = ranked[0]
    lead = _lead(ranked, lambda rival, rate: f"That is {styled(most / rate, 'ratio')} the next, {rival.name}.")
    return Headline(
        name=" or ".join(entry.name for entry in (first, *level_with_first(ranked))),
        detail=f"{styled(most, 'tok_s')} {BASIS_NAMES[basis]} tokens per second.{lead}",
        run=anchor(first.best.runs[0]),
    )


def _lead(ranked: Sequence[tuple[Entry, float]], when_clear: Callable[[Entry, float], str]) -> str:
    """Return a sentence on the first entry's lead, after a space. `when_clear` words one that is beyond the noise."""
    figures = dict(ranked)
    first, best = ranked[0]
    if level := level_with_first(ranked):
        gap = styled(max(abs(figures[other] / best - 1) for other in level), "share")
        is_single = any(entry.best.margin is None for entry in (first, *level))
        noise = "single runs can differ by that much" if is_single else "that is within their noise"
        return f" Too close to call: they are {gap} apart, and {noise}."
    others = rivals(list(figures))
    return f" {when_clear(others[0], figures[others[0]])}" if others else ""


def needed(ranking: Ranking) -> str:
    """Say what a machine must have to be ranked."""
    run = "a usable run that kept up" if ranking.at_rates else "a usable run"
    return f"{run} within the objective" if ranking.objective else run


def no_result(ranking: Ranking) -> list[str]:
    """Return a sentence on the machines that have no usable run, if there are any."""
    names = [cell.label for cell in ranking.cells if not cell.points]
    names += [one_line(f"{gpus} × {offer_title(offer)}") for gpus, offer in ranking.absent]
    return [f"There is no usable run on {listing(names)}."] if names else []


def unranked(ranking: Ranking, prices: PriceTable) -> list[str]:
    """Return sentences that name each machine which is not ranked, with the reason."""
    reasons = {
        "no price": [entry for entry in ranking.entries if entry.best.tariff not in prices],
        "no run within the objective": [entry for entry in ranking.nearest if entry.best.kept_up],
        "no run that kept up": [entry for entry in ranking.nearest if not entry.best.kept_up],
    }
    sentences = [
        f"Not ranked, with {reason}: {listing(entry.cell.label for entry in entries)}."
        for reason, entries in reasons.items()
        if entries
    ]
    return sentences + no_result(ranking)


def conditions(entry: Entry) -> str:
    """Say which load an entry's cost per token assumes, and when that was measured."""
    load = "this load" if entry.cell.pacing else "full load"
    rate = amount(entry.best.requests_s)
    return f"at {load} around the clock ({rate} requests a second), as measured {entry.best.when}"


def trust(entry: Entry) -> str:
    """Say how far an entry's figure can be trusted."""
    cell, best, assessment = entry.cell, entry.best, entry.assessment
    runs = counted(len(best.runs), f"{best.record.origin} run")
    noise = "so its noise is unknown" if best.margin is None else f"±{best.margin:.1%} at 95% confidence"
    said = [f"{cell.label} rests on {runs}, {noise}."]
    if cell.lender:
        said.append(f"This offer was not measured, and its machines may be slower than {cell.lender.label}.")
    if cell.quality and cell.is_degraded:
        excess = styled((cell.quality.ratio or 1) - 1, "share")
        said.append(f"This build predicts a fixed text worse than the best one: its perplexity is {excess} higher.")
    for severity, heading in (("invalid", "INVALID"), ("warning", "Warning")):
        names = [name for name, finding in assessment.findings.items() if finding.severity == severity]
        said += [f"{heading}: {MEANINGS[name]} ({name})." for name in names]
    if not (assessment.findings or cell.is_degraded):
        said.append("No check found a problem.")
    if assessment.not_checked:
        said.append(f"{counted(len(assessment.not_checked), 'check')} lacked evidence.")
    return " ".join(said)


def anchor(run: Run) -> str:
    """Return a run's id in the page. Two folders can have different runs of one name."""
    return f"run-{keys.digest(run.name, run.record.started_at, run.metrics.duration_s)}"
