"""What follows from a shortlist: the commands of its trial, and what to know before running them."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..plugins.plugin_utils.config.catalogue import gpu_type
from ..plugins.plugin_utils.config.offers import offer_title
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.results_folder import ResultsFolder
from ..plugins.plugin_utils.text import one_line
from ..report.wording.amounts import listing
from .choices import Choice
from .market import Market
from .offers import Offer
from .question import Question
from .selection import Shortlist


@dataclass(frozen=True)
class Answer:
    shortlist: Shortlist
    question: Question
    market: Market
    out: Path | None

    @property
    def run_command(self) -> str:
        """Without a study of its own it names none, since an older file could be for another model."""
        machines = dict.fromkeys(_machine_flag(one.offer) for one in self.shortlist.trial)
        words = ["rentbench", "run", str(self.out or "STUDY"), *(word for flag in machines for word in flag)]
        words += ["--provider", self.market.provider] if self.market.provider and "--rent" in words else []
        return shlex.join([*words, "--tune", "--budget", str(self.shortlist.budget_usd)])

    @property
    def export_command(self) -> str:
        """It chooses the winner at the user's own prices, as the shortlist did."""
        results = ResultsFolder.of("", self.out or Path("STUDY")).folder.relative_to(Path.cwd())
        prices = ["--prices", str(self.market.prices_file)] if self.market.prices_file else []
        prices += [word for price in self.market.prices for word in ("--price", price)]
        return shlex.join(["rentbench", "export", str(results), *prices, "--out", "deploy"])


def _machine_flag(offer: Offer) -> tuple[str, str]:
    if offer.way == "rent":
        return "--rent", f"{offer.gpu}:{offer.gpus}"
    return "-i", "inventory/local" if offer.is_cpu else "INVENTORY"


def name_of(choice: Choice) -> str:
    return one_line(f"{choice.offer.gpus} × {offer_title(choice.offer.id)}")


def notes(answer: Answer) -> Iterator[str]:
    found = answer.shortlist
    yield from _price_notes(found)
    yield from _trial_notes(answer)
    for one in found.out_of_reach:
        yield f"--rent would not use the provider of {name_of(one)}. To try it, add --provider {one.offer.provider}."
    if doubted := [name_of(one) for one in found.shown if one.serving.forecast.may_miss]:
        yield f"{listing(doubted)} may miss the objective. Each figure is for the case that it is met."
    if doubted := [name_of(one) for one in found.shown if one.serving.may_not_fit]:
        yield f"{listing(doubted)} may have too little memory to start."
    warnings = [(text, one) for one in found.trial for cell in one.serving.cells for text in cell.warnings]
    for text, pairs in group(warnings, lambda pair: pair[0]).items():
        yield text if len(pairs) >= len(found.trial) else f"{listing(name_of(one) for _, one in pairs)}: {text}"


def _price_notes(found: Shortlist) -> Iterator[str]:
    built_in = [one.offer for one in found.shown if one.offer.source and not one.offer.provider]
    if any(offer.source and offer.source.seller for offer in built_in):
        yield "The providers' lists cannot be read from here, so the prices are built in. Give yours with --price."
    for source, offers in group(built_in, lambda offer: offer.source).items():
        yield f"For {listing(dict.fromkeys(gpu_type(offer.gpu).title for offer in offers))}, {source} is used."


def _trial_notes(answer: Answer) -> Iterator[str]:
    trial = answer.shortlist.trial
    rented = [one.offer for one in trial if one.offer.way == "rent"]
    if sellers := sorted({offer.provider for offer in rented if offer.provider}):
        yield f"The trial is priced at {listing(sellers)}, by today's lists. They do not say what is in stock."
    if any(offer.rent_price for offer in rented):
        yield "The trial and its report use the provider's price. For yours, give them to `rentbench report` too."
    elif not all(offer.provider for offer in rented):
        yield "--rent pays a provider's price, which may need a larger budget. `rentbench plan --rent` shows it."
    if own := [name_of(one) for one in trial if one.offer.way == "inventory" and not one.offer.is_cpu]:
        if answer.question.study.models[0].is_folder:
            yield "A rented machine does not have the model's folder. Give its Hub id to use --rent, or an INVENTORY."
        else:
            yield f"--rent cannot get {listing(own)}, so put a machine of your own in an INVENTORY."
    if any(one.offer.is_cpu for one in trial) and not Path("inventory/local").exists():
        yield "`rentbench init` writes inventory/local."
