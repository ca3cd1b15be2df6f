"""When a traffic file's requests arrived: dates, numbers in any unit, and times that cannot be true."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...records.workload import TimeUnit
from . import columns, exclusions, values
from .values import Floats

SECONDS: dict[TimeUnit, float] = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
DAY_S = 86_400
EPOCH_S = (1e9, 4e9)  # from the year 2001 to 2096
LAST_YEAR = 2200  # a later date stands for a missing one
SPREADSHEET_DAYS = (40_000, 55_000)  # from the year 2009 to 2050
UNORDERED_SHARE = 0.25  # of the steps between rows that go up, and of those that go down
# A few rows are astray if a gap of over a week parts them from the rest, and it is ten times as long as the rest.
STRAY_SHARE, STRAY_GAP_S, STRAY_SPANS = 0.1, 7 * DAY_S, 10
IF_SUMS = "If a row is a sum of requests, add a column named requests that counts them."


class Arrivals(NamedTuple):
    seconds: "pd.Series[float] | None"  # after the first, without the rows that are astray; None if they are of no use
    unit: TimeUnit | None  # None for dates
    notes: list[str]


def _decimal(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return -np.inf


def are_dates(column: "pd.Series[Any]") -> bool:
    return any(np.isinf(_decimal(str(value))) for value in column.dropna().head(1))


def are_absolute(column: "pd.Series[Any]") -> bool:
    """Return whether a column begins with a date or a Unix time."""
    first = column.dropna().head(1)
    return bool(((_of_dates(first) if are_dates(first) else values.numbers(first, _decimal)) >= EPOCH_S[0]).all())


def _of_dates(column: "pd.Series[Any]") -> Floats:
    texts = column.astype("string").str.strip().str.removesuffix(" UTC")
    parsed = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    parsed = parsed.where((parsed.dt.year <= LAST_YEAR) & (texts.str.len() > 4))  # ISO 8601 takes 2000 for a year
    return np.asarray((parsed - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().clip(lower=0), np.float64)


def read(column: "pd.Series[Any]", *, dates: bool) -> Floats:
    """Read times. Dates become seconds since 1970. Numbers keep their unit, which only the whole column can show."""
    numbers = _of_dates(column) if dates else values.numbers(column, _decimal)
    wrong = np.isnan(numbers) & column.notna().to_numpy() if dates else np.isinf(numbers)
    if wrong.any():
        values.refuse(column, wrong, "Write all times as 2026-01-31 18:17:03.979, or all as numbers such as 12.5.")
    return numbers


def arrivals(written: "pd.Series[float]", names: Mapping[str, str], unit: TimeUnit | None, *, dates: bool) -> Arrivals:
    name = names["time"]
    if _are_latencies(written, name):
        return Arrivals(None, None, [f"Its {name} is in no order, so it is taken for a latency and not used."])
    if written.hasnans:
        place = f"{written.index.name} {written.isna().idxmax()}"
        raise InputError(f"{place} has no {name}, and others have. Add it, or remove that request.")
    unit = None if dates else unit or unit_of(np.asarray(written, float), names)
    scale, notes = SECONDS[unit or "s"], []
    is_stray = _strays(np.asarray(written, float) * scale)
    if is_stray.any():
        notes.append(exclusions.note(f"for a {name} that is far from the others", written.index[is_stray]))
    kept = written[~is_stray]
    if step := _rounding(np.asarray(kept, float) * scale):
        if step == "days" or (step == "hours" and not kept.is_unique):
            return Arrivals(None, None, [*notes, f"Its {name} has only whole {step}, so it is not used. {IF_SUMS}"])
        notes.append(f"Its {name} has only whole {step}, which cannot show the busiest second. {IF_SUMS}")
    seconds = ((kept - kept.min()) * scale).round(6)
    gaps = seconds.sort_values().diff()
    if gaps.max() > max(DAY_S, seconds.max() / 2):
        place = f"{written.index.name} {gaps.idxmax()}"
        notes.append(
            f"Most of its time is a gap of {gaps.max() / DAY_S:.1f} days before {place}, which lowers the rate."
        )
    return Arrivals(seconds, unit, notes)


def _are_latencies(times: "pd.Series[float]", name: str) -> bool:
    steps = times.diff()
    is_unordered = min((steps > 0).mean(), (steps < 0).mean()) > UNORDERED_SHARE
    return columns.last_key(name).lower() in columns.VAGUE_TIMES and is_unordered and times.max() < EPOCH_S[0]


def unit_of(numbers: Floats, names: Mapping[str, str]) -> TimeUnit:
    """Return the unit of a column of times, from its name or from the size of times since 1970.

    Other numbers are taken as seconds, except in Mooncake's traces, which count whole milliseconds.
    """
    name, mooncake = names["time"], names.get("input") == "input_length"
    for unit in SECONDS:
        if re.search(rf"[\W_]{unit}\W*$", name.lower()):
            return unit
    last, whole = numbers.max(), bool((numbers == np.floor(numbers)).all())
    first = numbers.min(where=numbers > 0, initial=last)  # zero may stand for a missing time
    for unit, seconds in SECONDS.items():
        if EPOCH_S[0] <= first * seconds and last * seconds <= EPOCH_S[1]:
            return unit
    are_days = SPREADSHEET_DAYS[0] < numbers.min() and last < min(first + 400, SPREADSHEET_DAYS[1])
    if last >= EPOCH_S[0] or are_days:
        raise InputError(
            f"the unit of {name}, from {first:.15g} to {last:.15g}, is not clear. Write dates such as"
            " 2026-01-31 18:17:03.979, or give the unit with time_unit or --time-unit."
        )
    return "ms" if mooncake and whole else "s"


def _strays(seconds: Floats) -> NDArray[np.bool_]:
    """Mark the times that would stretch the log: 1970 for a missing one, or a few that are far from the rest."""
    is_early = (seconds < EPOCH_S[0]) & (seconds.max() >= EPOCH_S[0])
    is_placeholder = is_early & (is_early.mean() < 0.5 or len(np.unique(seconds[is_early])) == 1)
    ordered = np.sort(seconds[~is_placeholder])
    first, last = -_last_before_gap(-ordered[::-1]), _last_before_gap(ordered)
    return np.asarray(is_placeholder | (seconds < first) | (seconds > last))


def _last_before_gap(ordered: Floats) -> float:
    few = max(1, int(STRAY_SHARE * len(ordered)))
    if len(ordered) < 4 * few:
        return np.inf
    tail = ordered[-few - 1 :]
    is_wide = np.diff(tail) > np.maximum(STRAY_GAP_S, STRAY_SPANS * (tail[:-1] - ordered[few]))
    return float(tail[is_wide.argmax()]) if is_wide.any() else np.inf


def _rounding(seconds: Floats) -> str | None:
    """Return `days`, `hours` or `minutes` if all of several Unix times are whole ones."""
    if np.ptp(seconds) == 0 or seconds.min() < EPOCH_S[0]:
        return None
    steps = {"days": DAY_S, "hours": 3600, "minutes": 60}
    return next((name for name, step in steps.items() if not (seconds.round(3) % step).any()), None)
