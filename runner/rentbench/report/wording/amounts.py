"""Amounts and latencies as the report writes them. The page's words.js writes them in the same way."""

import math
from collections.abc import Iterable, Mapping
from decimal import ROUND_HALF_UP, Context, Decimal

from ...analysis.figures import BASIS, Basis, Figure, PriceTable, Style
from ...analysis.needs import USUAL_LATENCY

NO_FIGURE = "–"
BASIS_NAMES: dict[Basis, str] = {"output": "output", "total": "input + output"}
MOST_LISTED = 6  # names in one sentence
_STATISTICS = {"mean": "mean", "median": "median", "p90": "P90", "p95": "P95", "p99": "P99"}
_WAITS = {"ttft": "first token", "tpot": "time per token", "itl": "gap between tokens", "e2el": "whole answer"}
LATENCIES = {
    f"{statistic}_{wait}_ms": f"{words} ({title})"
    for wait, words in _WAITS.items()
    for statistic, title in _STATISTICS.items()
}
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)  # a half goes up, as it does in JavaScript


def fixed(value: float, digits: int) -> str:
    return f"{_ROUNDING.quantize(Decimal(value), Decimal(10) ** -digits):,f}"


def number(value: float | None, form: str = ",.0f") -> str:
    return NO_FIGURE if value is None else format(value, form)


def styled(value: float | None, style: Style) -> str:
    if value is None:
        return NO_FIGURE
    if style == "usd":
        digits = 2 if value >= 10 or not value else max(4, 2 - math.floor(math.log10(value)))
        return f"${fixed(value, digits)}"
    if style == "share":
        return f"{fixed(value * 100, 0)}%"
    return fixed(value, 2) + ("×" if style == "ratio" else "")


def as_text(value: str | Figure, prices: PriceTable, basis: Basis = BASIS) -> str:
    """Write a figure at these prices. Text is returned as it is."""
    return styled(value.value(prices, basis), value.style) if isinstance(value, Figure) else value


def amount(value: float | None, significant: int = 4) -> str:
    """Write a number to so many significant digits, without zeros at the end of its decimals."""
    if not value:
        return NO_FIGURE if value is None else "0"
    text = fixed(value, max(0, significant - 1 - math.floor(math.log10(value))))
    return text.rstrip("0").rstrip(".") if "." in text else text


def money(usd: float | None) -> str:
    return NO_FIGURE if usd is None else f"${fixed(usd, 0 if usd >= 1000 else 2)}"


def unit_price(usd: float) -> str:
    """Write a price with cents, and with as many more digits as it has."""
    whole, _, decimals = amount(usd).partition(".")
    return f"${whole}.{decimals:0<2}"


def wait(ms: float | None) -> str:
    if ms is None:
        return NO_FIGURE
    return f"{amount(ms / 1000, 3)} s" if ms >= 1000 else f"{amount(ms, 3)} ms"


def latency_title(name: str) -> str:
    return LATENCIES.get(name, name)


def latency_column(name: str) -> str:
    return capital(latency_title(name))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def shown_latencies(objective: Mapping[str, float]) -> list[str]:
    return list(objective) or [USUAL_LATENCY]


def objective_text(objective: Mapping[str, float]) -> str:
    return ";".join(f"{name}<={limit:g}" for name, limit in objective.items())


def listing(names: Iterable[str]) -> str:
    *others, last = names
    if len(others) > MOST_LISTED:
        others, last = others[:MOST_LISTED], f"{len(others) + 1 - MOST_LISTED:,} more"
    return f"{', '.join(others)} and {last}" if others else last
