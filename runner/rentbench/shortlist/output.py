"""A shortlist, for people and as JSON."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ..plugins.plugin_utils.config.catalogue import gpu_type
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.text import dollars, one_line
from ..report.wording import names
from ..report.wording.amounts import amount, capital, listing
from .answer import Answer, name_of, notes
from .choices import Choice, Range
from .selection import Shortlist

ESTIMATED = "Every speed and cost here is an estimate, and only a trial measures them."
_CAUSES = {"memory": "the model does not fit", "objective": "the objective is out of reach"}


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
        "notes": [ESTIMATED, *notes(answer)],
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
        console.print(_table(found.shown, found.trial))
        console.print("\n" + " ".join(_legend(found)))
    else:
        console.print(f"By estimate, no machine that has a price can serve {answer.question.model}.", style="bold")
    for line in _dropped(found):
        console.print(line)
    for note in notes(answer):
        console.print(f"! {note}")
    if found.trial:
        _show_trial(console, answer)


def _show_trial(console: Console, answer: Answer) -> None:
    found = answer.shortlist
    likely = sum(one.trial_usd.likely for one in found.trial)
    console.print(f"\nWorth a trial: {listing(map(name_of, found.trial))}.", style="bold")
    if others := [one for one in found.contenders if one not in found.trial]:
        console.print(f"Left for later, though they could win too: {', '.join(map(name_of, others))}.")
    written = f"Wrote {answer.out}." if answer.out else "To write its STUDY, add --out study.yml."
    console.print(
        f"The trial should cost about {dollars(likely)}. The budget allows for a slow one at that price. {written}"
    )
    console.print(f"\n  {answer.run_command}\n  {answer.export_command}", soft_wrap=True)


def _heading(choice: Choice) -> str:
    setup = choice.serving.job.setup
    parts = setup.model, names.workload(setup.workload.label, setup.traffic_file), names.within(setup.objective)
    return one_line(", ".join(filter(None, parts)))


def _table(rows: Sequence[Choice], trial: Sequence[Choice]) -> Table:
    columns: dict[str, Callable[[Choice], str]] = {
        "$ an\nhour": lambda one: f"{one.offer.usd_per_hour:,.2f}",
        "Estimated\nreq/s": lambda one: _with_range(one.requests_s),
        "Estimated\n$/M tokens": lambda one: _with_range(one.usd_per_mtok),
        "Estimated\n$ a month": lambda one: _with_range(one.usd, lambda usd: f"{usd:,.0f}"),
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
        machine = f"{name_of(one)}\n{one.serving.job.layout}"
        table.add_row("*" if one in trial else "", machine, *(text(one) for text in columns.values()))
    return table


def _roughly(value: float) -> str:
    return amount(float(f"{value:.2g}"), 2)


def _with_range(figure: Range, written: Callable[[float], str] = _roughly) -> str:
    likely, low, high = map(written, figure)
    return likely if low == high else f"{likely}\n{low}–{high}"


def _legend(found: Shortlist) -> Iterator[str]:
    costing = found.choices[0].costing
    yield "Tokens are input + output, on a machine that is always busy."
    if costing.demand:
        yield (
            f"A month is a fixed fleet for a peak of {amount(costing.demand.peak, 3)} req/s, with"
            f" {costing.headroom:.0%} to spare."
        )
    if len(found.shown) < len(found.choices):
        yield f"Of {len(found.choices)} sizes and offers, only the best are shown here. --json has all."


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
