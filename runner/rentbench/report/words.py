"""Amounts and latencies as the report writes them. templates/words.js writes them in the same way."""

import math
from collections.abc import Iterable, Mapping
from decimal import ROUND_HALF_UP, Context, Decimal

NO_FIGURE = "–"
USUAL_LATENCY = "mean_ttft_ms"  # the one that is shown where no objective names another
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


def amount(value: float | None, significant: int = 4) -> str:
    """Without zeros at the end of its decimals."""
    if not value:
        return NO_FIGURE if value is None else "0"
    text = fixed(value, max(0, significant - 1 - math.floor(math.log10(value))))
    return text.rstrip("0").rstrip(".") if "." in text else text


def money(usd: float | None) -> str:
    return NO_FIGURE if usd is None else f"${fixed(usd, 0 if usd >= 1000 else 2)}"


def unit_price(usd: float) -> str:
    """With cents, and as many more digits as it has."""
    whole, _, decimals = amount(usd).partition(".")
    return f"${whole}.{decimals:0<2}"


def wait(ms: float | None) -> str:
    if ms is None:
        return NO_FIGURE
    return f"{amount(ms / 1000, 3)} s" if ms >= 1000 else f"{amount(ms, 3)} ms"


def latency_title(name: str) -> str:
    return LATENCIES.get(name, name)


def latency_column(name: str) -> str:
    title = latency_title(name)
    return title[0].upper() + title[1:]


def shown_latencies(objective: Mapping[str, float]) -> list[str]:
    return list(objective) or [USUAL_LATENCY]


def listing(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
