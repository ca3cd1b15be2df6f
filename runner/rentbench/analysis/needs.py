"""What a buyer asks of a fleet, from the flags of `rentbench report`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..plugins.plugin_utils.config.money import parse_number
from ..plugins.plugin_utils.config.settings import check_objective
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.records.load import Demand
from ..plugins.plugin_utils.text import one_line

HEADROOM = 0.2
LEAST_DEMAND, MOST_DEMAND = 1e-6, 1e9  # requests a second


@dataclass(frozen=True)
class Api:
    """A hosted API, with its prices in dollars per million tokens."""

    name: str
    input_usd: float
    output_usd: float


@dataclass(frozen=True)
class Needs:
    objective: dict[str, float] = field(default_factory=dict)  # if there is one, it replaces the studies'
    demand: Demand | None = None
    headroom: float = HEADROOM  # the share of each machine that stays free at the peak
    apis: Sequence[Api] = ()

    @classmethod
    def parse(
        cls,
        objective: Sequence[str] = (),
        demand: str | float | None = None,
        average_demand: str | float | None = None,
        headroom: str | float | None = None,
        apis: Sequence[str] = (),
    ) -> "Needs":
        """Read the flags as they were written. The last flag for a latency or an API wins."""
        named = {api.name: api for api in map(_api, apis)}
        spare = HEADROOM if headroom is None else _headroom(headroom)
        return cls(dict(map(_limit, objective)), _demand(demand, average_demand), spare, list(named.values()))


def _number(flag: str, written: str, unit: str) -> float:
    try:
        if "%" not in written:
            return parse_number(written)
    except InputError:
        pass
    raise InputError(f"{flag}: {written!r} is not a number of {unit}. Write it as in 1500 or 2.5.")


def _limit(text: str) -> tuple[str, float]:
    flag = f"--objective {text}"
    name, _, written = (part.strip().lower() for part in text.partition("="))
    if not (name and written):
        raise InputError(f"{flag}: expected KEY=MS, such as p99_ttft_ms=500.")
    try:
        check_objective({name: 0})
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    limit = _number(flag, written.removesuffix("ms"), "milliseconds")
    if limit <= 0:
        raise InputError(f"{flag}: no run can meet that. Give milliseconds above zero.")
    return name, limit


def _rate(flag: str, written: str | float) -> float:
    rate = _number(flag, str(written), "requests a second")
    if not LEAST_DEMAND <= rate <= MOST_DEMAND:
        raise InputError(f"{flag} {written}: give requests a second, above zero and up to {MOST_DEMAND:,.0f}.")
    return rate


def _demand(peak: str | float | None, average: str | float | None) -> Demand | None:
    if peak is None and average is not None:
        raise InputError("--average-demand needs --demand, since machines are sized for the peak. Give both.")
    if peak is None:
        return None
    demand = Demand(_rate("--demand", peak), _rate("--average-demand", peak if average is None else average))
    if demand.average > demand.peak:
        raise InputError(f"--average-demand {average} is above --demand {peak}. Give the peak as --demand.")
    return demand


def _headroom(written: str | float) -> float:
    text = str(written).strip()
    percent = _number("--headroom", text.removesuffix("%"), "percent")
    if not 0 <= percent < 100:
        raise InputError(f"--headroom {text}: give a percentage from 0 to below 100, such as 20.")
    if 0 < percent < 1 and not text.endswith("%"):
        raise InputError(f"--headroom {text} could be {percent:g}% or {percent * 100:g}%. Write it with the % sign.")
    return percent / 100


def _api(text: str) -> Api:
    flag = f"--api {text}"
    found = re.fullmatch(r"\s*(\S.*?)\s*=([^=/]+)/([^=/]+)", one_line(text))
    if not found:
        raise InputError(
            f"{flag}: expected NAME=IN/OUT in dollars per million input and output tokens, such as acme=0.60/2.20."
            " A shell drops an unquoted $2."
        )
    prices = [_number(flag, written, "dollars") for written in (found[2], found[3])]
    if min(prices) < 0 or not any(prices):
        raise InputError(f"{flag}: give dollars per million tokens, of which at least one is above zero.")
    return Api(found[1], *prices)
