"""The estimates beside the measurements, and the untried machines that could still win."""

from collections.abc import Iterator, Sequence

from ...analysis.estimates import Checked, Hindsight, Untried
from ...plugins.plugin_utils.config.offers import offer_title
from ..wording.amounts import NO_FIGURE, amount, listing, money, styled, unit_price
from ..wording.names import entry_name, heading
from .table import Section, Table, Value

COLUMNS = ["GPUs", "Estimated req/s", "Estimated range", "Measured req/s", "Measured ÷ estimated", "In the range"]
CAPTION = (
    "What the plan estimated for each machine before it ran. No ranking or cost in this report rests on an estimate."
)
MOST_NAMED = 3


def section(hindsights: Sequence[Hindsight]) -> Section:
    tables = [Table(heading(one.sizing.ranking), COLUMNS, list(map(_row, one.checked))) for one in hindsights]
    return Section("Estimates", CAPTION, tables)


def _row(checked: Checked) -> list[Value]:
    expected = checked.forecast
    estimated = amount(expected.requests_s, 3), f"{amount(expected.low, 3)}–{amount(expected.high, 3)}"
    if not checked.is_met:
        return [entry_name(checked.entry), *estimated, NO_FIGURE, NO_FIGURE, "missed the objective"]
    measured = amount(checked.entry.best.requests_s, 3), styled(checked.ratio, "ratio")
    return [entry_name(checked.entry), *estimated, *measured, "yes" if checked.is_in_range else "no"]


def notes(hindsights: Sequence[Hindsight]) -> Iterator[str]:
    """Yield how far each shortlist was off, and what it leaves open."""
    for one in hindsights:
        if one.shortlisted:
            subject = f"{heading(one.sizing.ranking)}: " if len(hindsights) > 1 else ""
            if one.checked:
                yield f"{subject}Against the estimate, {listing(map(_error, one.checked))}."
            yield subject + _left_open(one)


def _error(checked: Checked) -> str:
    name = entry_name(checked.entry)
    if not checked.is_met:
        return f"{name} missed the objective"
    percent = round(100 * (checked.ratio - 1))
    difference = f"{abs(percent):,}% {'more' if percent > 0 else 'less'}" if percent else "the same"
    return f"{name} served {difference} ({'within' if checked.is_in_range else 'outside'} its range)"


def _left_open(hindsight: Hindsight) -> str:
    rivals = hindsight.could_win
    if not rivals:
        return "By estimate, no machine of the shortlist that was not tried could win."
    first, is_monthly = rivals[0].machine, bool(hindsight.sizing.demand)
    named = [_rival(one, is_monthly=is_monthly) for one in rivals[:MOST_NAMED]]
    named += [_machine(one) for one in rivals[MOST_NAMED:]]
    provider = f" --provider {first.provider}" if first.provider else ""
    return (
        f"Not tried, and by estimate could still win: {'; '.join(named)}."
        f" To try the first, repeat the trial's command with --rent {first.gpu}:{first.gpus}{provider} in place of"
        " its machines."
    )


def _machine(rival: Untried) -> str:
    return f"{rival.machine.gpus} × {offer_title(rival.machine.offer)}"


def _rival(rival: Untried, *, is_monthly: bool) -> str:
    cost = f"{money(rival.usd)} a month" if is_monthly else f"{styled(rival.usd, 'usd')} per million tokens"
    price = ", ".join(filter(None, (f"{unit_price(rival.machine.price)} a GPU-hour", rival.machine.source)))
    return f"{_machine(rival)}, at best {cost} ({price})"
