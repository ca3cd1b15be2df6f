"""The decision for each model, as the parts of sentences.yml."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ...analysis.figures import BASIS, Basis, PriceTable
from ...analysis.needs import Needs
from ...analysis.noise import too_close
from ...analysis.rankings import Ranking
from ...analysis.sizing import Sizing
from ...plugins.plugin_utils.grouping import group
from . import figures, names
from .amounts import BASIS_NAMES, listing, styled
from .sentences import say

# The parts that qualify an answer, with their headings.
QUALIFICATIONS = {
    "assumptions": "What this assumes",
    "trust": "How far to trust it",
    "measure_next": "What to measure next",
}


@dataclass(frozen=True)
class Decision:
    sizing: Sizing

    @cached_property
    def figures(self) -> figures.Figures:
        return figures.of_sizing(self.sizing)

    def say(self, part: str, *, brief: bool = False) -> list[str]:
        if part in QUALIFICATIONS and not self.sizing.winner:
            return []
        return say(part, self.figures, brief=brief)

    def text(self, *parts: str, brief: bool = False) -> str:
        return " ".join(sentence for part in parts for sentence in self.say(part, brief=brief))

    @property
    def changes(self) -> str:
        return " ".join(say("changes", self.figures | figures.of_changes(self.sizing)))

    @property
    def links(self) -> list[tuple[str, str]]:
        """The text and the id of each run that it rests on."""
        return list(zip(self.say("links"), (entry["run"] for entry in self.figures["measured"]), strict=True))


def together(decisions: Sequence[Decision], part: str, *, brief: bool = False) -> list[str]:
    """Return one part of several decisions with each sentence once. One that holds only for some says for which."""
    answered = [decision for decision in decisions if decision.sizing.winner]
    warnings = figures.of_runs([entry for decision in answered for entry in decision.figures["judged"]])["warnings"]
    prices = {one["offer"]: one for decision in answered for one in decision.figures["prices"]}
    shared = {"warnings": warnings, "prices": list(prices.values())}
    said = [
        (sentence, name)
        for decision, name in zip(answered, _short_names([one.sizing.ranking for one in answered]), strict=True)
        for sentence in say(part, decision.figures | shared, brief=brief)
    ]
    by_models = group(group(said, lambda pair: pair[0]).values(), lambda pairs: tuple(name for _, name in pairs))
    paragraphs = []
    for models, alike in sorted(by_models.items(), key=lambda item: -len(item[0])):
        opening = "" if len(models) == len(answered) else f"{listing(models)}: "
        paragraphs.append(opening + " ".join(pairs[0][0] for pairs in alike))
    return paragraphs


def _short_names(rankings: Sequence[Ranking]) -> list[str]:
    short = [names.model(ranking).rpartition("/")[2] for ranking in rankings]
    return short if len(set(short)) == len(short) else list(map(names.heading, rankings))


def cheapest(ranking: Ranking, prices: PriceTable, basis: Basis = BASIS) -> str:
    """Say which machine makes the cheapest tokens, whatever the demand."""
    return Decision(Sizing(ranking, prices, Needs(), basis=basis)).text("title", "ranking")


def fastest(ranking: Ranking, basis: Basis = BASIS) -> str:
    ranked = ranking.by_speed(basis)
    if not ranked:
        return ""
    (first, most), *rest = ranked
    said = f"Fastest: {names.entry_name(first)}, at {styled(most, 'tok_s')} {BASIS_NAMES[basis]} tokens per second."
    for rival, rate in rest:
        if rival.cell.kind != first.cell.kind:
            if too_close(most, first.best.margin, rate, rival.best.margin):
                return f"{said} It is too close to call against {names.entry_name(rival)}."
            return f"{said} That is {styled(most / rate, 'ratio')} the next, {names.entry_name(rival)}."
    return said
