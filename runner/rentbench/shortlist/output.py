"""A shortlist, for people and as JSON."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ..plugins.plugin_utils.config.catalogue import gpu_type
from ..plugins.plugin_utils.config.offers import offer_title
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.results_folder import ResultsFolder
from ..plugins.plugin_utils.text import dollars, one_line
from ..report.wording import names
from ..report.wording.amounts import amount, capital, listing
from .choices import Choice, Range
from .market import Market
from .question import Question
from .selection import Shortlist

MOST_ROWS = 8
ESTIMATED = "Every speed and cost here is an estimate, and only a trial measures them."
_CAUSES = {"memory": "the model does not fit", "objective": "the objective is out of reach"}


@dataclass(frozen=True)
class Answer:
    shortlist: Shortlist
    question: Question
    market: Market
    out: Path | None

    @property
    def _study(self) -> Path:
        return self.out or Path("study.yml")

    @property
    def run_command(self) -> str:
        machines = dict.fromkeys(map(_machine_flag, self.shortlist.trial))
        words = ["rentbench", "run", str(self._study), *(word for flag in machines for word in flag)]
        words += ["--provider", self.market.provider] if self.market.provider else []
        return shlex.join([*words, "--tune", "--budget", str(self.shortlist.budget_usd)])

    @property
    def export_command(self) -> str:
        """It chooses the winner as the shortlist did: for the same demand, and at the user's own prices."""
        results = ResultsFolder.of("", self._study).folder.relative_to(Path.cwd())
        flags = [("--demand", self.question.demand), ("--prices", self.market.prices_file)]
        flags += [("--price", price) for price in self.market.prices]
        given = [str(word) for flag in flags if flag[1] for word in flag]
        return shlex.join(["rentbench", "export", str(results), *given, "--out", "deploy"])


def _machine_flag(choice: Choice) -> tuple[str, str]:
    offer = choice.offer
    return ("-i", "inventory/local") if gpu_type(offer.gpu).device == "cpu" else ("--rent", f"{offer.gpu}:{offer.gpus}")


def as_data(answer: Answer) -> dict[str, Any]:
    found = answer.shortlist
    demand = found.choices[0].costing.demand if found.choices else answer.question.needs.demand
    return {
        "estimated": True,
        "demand": demand and demand.peak,
        "choices": [_choice_data(one) | {"in_trial": one in found.trial} for one in found.choices],
        "dropped": [{"gpu": one.gpu, "gpus": one.gpus, "reason": one.reason} for one in found.dropped],
        "budget_usd": found.budget_usd if found.trial else None,
        "command": answer.run_command if found.trial else None,
        "notes": [ESTIMATED, *_notes(answer)],
    }


def _choice_data(choice: Choice) -> dict[str, Any]:
    offer, serving = choice.offer, choice.serving
    ranges = {
        "requests_s": choice.requests_s,
        "usd_per_mtok_total": choice.usd_per_mtok,
        "usd_per_month": choice.usd if choice.costing.demand else (None, None, None),
        "trial_usd": choice.trial_usd,
    }
    return {
        "gpu": offer.gpu,
        "gpus": offer.gpus,
        "offer": offer.name,
        "usd_per_gpu_hour": offer.usd_per_gpu_hour,
        "price_source": str(offer.source) if offer.source else None,
        "engine": serving.job.engine.name,
        **serving.job.setup.layout.model_dump(exclude={"nodes"}),
        **{name + end: x for name, xs in ranges.items() for end, x in zip(("", "_low", "_high"), xs, strict=True)},
        "machines": choice.costing.machines(choice.requests_s.likely),
        "may_miss_objective": serving.forecast.may_miss,
        "may_not_fit": serving.may_not_fit,
    }


def show(answer: Answer) -> None:
    console, found = Console(markup=False, highlight=False, emoji=False), answer.shortlist
    if found.choices:
        console.print(_heading(found.choices[0]), style="bold")
        console.print(ESTIMATED, end="\n\n")
        rows = [one for place, one in enumerate(found.shown) if place < MOST_ROWS or one in found.trial]
        console.print(_table(rows, found.trial), end="\n")
        console.print("\n" + " ".join(_legend(found, rows)))
    else:
        console.print(f"By estimate, no machine that has a price can serve {answer.question.model}.", style="bold")
    for line in _dropped(found):
        console.print(line)
    for note in _notes(answer):
        console.print(f"! {note}")
    if found.trial:
        _show_trial(console, answer)


def _show_trial(console: Console, answer: Answer) -> None:
    found = answer.shortlist
    likely = sum(one.trial_usd.likely for one in found.trial)
    console.print(f"\nWorth a trial: {listing(map(_name, found.trial))}.", style="bold")
    if others := [one for one in found.contenders if one not in found.trial]:
        console.print(f"Left for later, though they could win too: {listing(map(_name, others))}.")
    written = f"Wrote {answer.out}." if answer.out else "To write its study, add --out study.yml."
    console.print(f"The trial should cost about {dollars(likely)}, and the budget allows for a slow one. {written}")
    console.print(f"\n  {answer.run_command}\n  {answer.export_command}", soft_wrap=True)


def _heading(choice: Choice) -> str:
    setup = choice.serving.job.setup
    parts = setup.model, names.workload(setup.workload.label, setup.traffic_file), names.within(setup.objective)
    return one_line(", ".join(filter(None, parts)))


def _name(choice: Choice) -> str:
    return one_line(f"{choice.offer.gpus} × {offer_title(choice.offer.id)}")


def _table(rows: Sequence[Choice], trial: Sequence[Choice]) -> Table:
    columns: dict[str, Callable[[Choice], str]] = {
        "$ an\nhour": lambda one: f"{one.offer.usd_per_hour:,.2f}",
        "Estimated\nreq/s": lambda one: _with_range(one.requests_s),
        "Estimated\n$/M tokens": lambda one: _with_range(one.usd_per_mtok),
        "Estimated\n$ a month": lambda one: _with_range(one.usd, 4),
        "Estimated\ntrial, $": lambda one: _with_range(one.trial_usd),
    }
    if not rows[0].costing.demand:
        del columns["Estimated\n$ a month"]
    figures = (Column(heading, justify="right", no_wrap=True) for heading in columns)
    table = Table(
        "", Column("Machine\nand layout", overflow="fold"), *figures, box=box.SIMPLE_HEAD, collapse_padding=True
    )
    table.pad_edge = table.show_edge = False
    for one in rows:
        machine = f"{_name(one)}\n{one.serving.job.layout}"
        table.add_row("*" if one in trial else "", machine, *(text(one) for text in columns.values()))
    return table


def _with_range(figure: Range, digits: int = 2) -> str:
    likely, low, high = (amount(float(f"{value:.{digits}g}"), digits) for value in figure)
    return likely if low == high else f"{likely}\n{low}–{high}"


def _legend(found: Shortlist, rows: Sequence[Choice]) -> Iterator[str]:
    costing = rows[0].costing
    yield "Tokens are input + output, on a machine that is always busy."
    if costing.demand:
        yield (
            f"A month is a fixed fleet for a peak of {amount(costing.demand.peak, 3)} requests a second, with"
            f" {costing.headroom:.0%} to spare."
        )
    if len(rows) < len(found.choices):
        yield f"This is the best machine of each GPU type. --json has all {len(found.choices)} sizes and offers."


def _dropped(found: Shortlist) -> Iterator[str]:
    """Yield why the GPU types without a choice are dropped. Each is judged by its largest machine."""
    serving = {one.offer.gpu for one in found.choices}
    of_each_type = group((one for one in found.dropped if one.gpu not in serving), lambda one: one.gpu).values()
    largest = [max(machines, key=lambda one: one.gpus) for machines in of_each_type]
    for why, alike in group(largest, lambda one: _CAUSES.get(one.cause, one.reason)).items():
        machines = {one: f"{one.gpus} × {gpu_type(one.gpu).title}" for one in alike}
        nearest = max(alike, key=lambda one: one.gpus * (gpu_type(one.gpu).memory_mib or 0))
        detail = f" On {machines[nearest]}, {nearest.reason}." if nearest.cause in _CAUSES else ""
        yield one_line(f"Dropped: {', '.join(machines.values())}. {capital(why)}.{detail}")


def _notes(answer: Answer) -> Iterator[str]:
    found = answer.shortlist
    yield from _price_notes(found)
    for one in found.out_of_reach:
        yield f"--rent would not use the provider of {_name(one)}. To try it, add --provider {one.offer.provider}."
    if doubted := [_name(one) for one in found.shown if one.serving.forecast.may_miss]:
        yield f"{listing(doubted)} may miss the objective. Each figure is for the case that it is met."
    if doubted := [_name(one) for one in found.shown if one.serving.may_not_fit]:
        yield f"{listing(doubted)} may have too little memory to start."
    warnings = [(text, one) for one in found.trial for cell in one.serving.cells for text in cell.warnings]
    for text, pairs in group(warnings, lambda pair: pair[0]).items():
        yield text if len(pairs) >= len(found.trial) else f"{listing(_name(one) for _, one in pairs)}: {text}"


def _price_notes(found: Shortlist) -> Iterator[str]:
    built_in = [one.offer for one in found.shown if one.offer.source and not one.offer.provider]
    if any(offer.source and offer.source.seller for offer in built_in):
        yield "The providers' lists cannot be read from here, so the prices are built in. Give yours with --price."
    for source, offers in group(built_in, lambda offer: offer.source).items():
        yield f"For {listing(dict.fromkeys(gpu_type(offer.gpu).title for offer in offers))}, {source} is used."
    rented = [one for one in found.trial if _machine_flag(one)[0] == "--rent"]
    if any(not one.offer.provider for one in rented):
        yield "--rent pays its provider's price, which may be higher. To measure a machine that you have, use -i."
    if sellers := sorted({one.offer.provider for one in rented if one.offer.provider}):
        yield f"The trial is priced at {listing(sellers)}, by today's lists. They do not say what is in stock."
