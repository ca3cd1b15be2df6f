"""Read the flags of `rentbench report` that say what a buyer needs."""

import re
from collections.abc import Sequence
from statistics import fmean

from ..analysis.needs import HEADROOM, LEAST_DEMAND, MOST_DEMAND, Api, Needs
from ..plugins.plugin_utils.config.money import parse_number
from ..plugins.plugin_utils.config.settings import check_objective
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.records.load import HOURS_PER_DAY, HOURS_PER_WEEK, Demand
from ..plugins.plugin_utils.text import one_line


def read_needs(
    objective: Sequence[str] = (),
    demand: str | float | None = None,
    average_demand: str | float | None = None,
    headroom: str | float | None = None,
    apis: Sequence[str] = (),
    hourly_demand: str | None = None,
) -> Needs:
    """Read the flags as they were written. The last flag for a latency or an API wins."""
    if hourly_demand is not None and (demand is not None or average_demand is not None):
        raise InputError("--hourly-demand gives the peak and the average. Leave out --demand and --average-demand.")
    asked = _demand(demand, average_demand) if hourly_demand is None else _by_the_hour(hourly_demand)
    named = {api.name: api for api in map(_api, apis)}
    spare = HEADROOM if headroom is None else _headroom(headroom)
    return Needs(dict(map(_limit, objective)), asked, spare, list(named.values()))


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


def _by_the_hour(text: str) -> Demand:
    """Read the rates of a day or a week. Between semicolons, tabs or lines, they may have decimal commas."""
    text = text.strip()
    separator = next((mark for mark in (";", "\t", "\n", ",") if mark in text), None)
    written = [part.strip() for part in text.removesuffix(separator or "").split(separator)]
    rates = tuple(_number("--hourly-demand", part, "requests a second") for part in written)
    if len(rates) not in (HOURS_PER_DAY, HOURS_PER_WEEK):
        raise InputError(
            f"--hourly-demand needs {HOURS_PER_DAY} numbers for a day, or {HOURS_PER_WEEK} for a week, and has"
            f" {len(rates)}. Give requests a second for each hour, as in 2,2,3.5,10,..."
        )
    if min(rates) < 0 or not LEAST_DEMAND <= max(rates) <= MOST_DEMAND:
        raise InputError(f"--hourly-demand: give requests a second from 0 to {MOST_DEMAND:,.0f}, and not all zero.")
    return Demand(max(rates), fmean(rates), rates)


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
