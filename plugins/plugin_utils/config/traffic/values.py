"""A traffic file's counts and times, as people and programs write them. What is missing becomes NaN."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...records.workload import TimeUnit

Floats = NDArray[np.float64]

MAX_TOKENS = 10**8
SECONDS: dict[TimeUnit, float] = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
EPOCH_S = (1e9, 4e9)  # from the year 2001 to 2096
YEARS = (1970, 2200)  # a date outside them stands for a missing one
SPREADSHEET_DAYS = (40_000, 55_000)  # from the year 2009 to 2050
_NUMERIC = ("integer", "floating", "mixed-integer-float", "empty")


def refuse(values: "pd.Series[Any]", wrong: Any, remedy: str) -> NoReturn:
    """Name the first wrong value. Text is not shown, since it may be part of a prompt."""
    place = int(np.argmax(wrong))
    text = str(values.iloc[place])
    shown = text if re.fullmatch(r"[-+\d.,:/'\seTZAPM]{1,40}", text) else "something else"
    raise InputError(f"{values.index.name} {values.index[place]} has {shown} as {values.name}. {remedy}")


def _numbers(values: "pd.Series[Any]", parse: Callable[[str], float]) -> Floats:
    """Convert a column to numbers. What `parse` cannot read becomes minus infinity."""
    if pd.api.types.infer_dtype(values, skipna=True) in _NUMERIC:
        return values.to_numpy(dtype=float, na_value=np.nan)
    present, numbers = values.notna().to_numpy(), np.full(len(values), np.nan)
    numbers[present] = [parse(str(value).strip()) for value in values.to_numpy()[present]]
    return numbers


def _count(text: str) -> float:
    """Read a number of tokens. `4.000` could be four or four thousand, so it is not read."""
    if text.isdecimal():
        return float(text)
    if text in ("", "-"):
        return np.nan
    if whole := re.fullmatch(r"(\d+|[1-9]\d{0,2}(?:[,'\s]\d{3})+)(?:\.00?)?", text):
        return float(re.sub(r"\D", "", whole[1]))
    return -np.inf


def are_counts(values: "pd.Series[Any]") -> bool:
    """Return whether most of the first hundred values are counts. `counts` then refuses any other with its line."""
    first = values.dropna().head(100)
    return 2 * sum(_count(str(value).strip()) >= 0 for value in first) > len(first)


def counts(values: "pd.Series[Any]") -> Floats:
    numbers = _numbers(values, _count)
    wrong = (numbers < 0) | (numbers > MAX_TOKENS) | (np.floor(numbers) < numbers)
    if wrong.any():
        refuse(values, wrong, "Write a number of tokens in digits alone, such as 1000.")
    return numbers


def _decimal(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return -np.inf


def are_dates(values: "pd.Series[Any]") -> bool:
    first = values.dropna().head(1)
    return any(np.isinf(_decimal(str(value))) for value in first)


def times(values: "pd.Series[Any]", *, dates: bool) -> Floats:
    """Read times. Dates become seconds since 1970. Numbers keep their unit, which only the whole column can show."""
    if dates:
        texts = values.astype("string").str.strip().str.removesuffix(" UTC")
        parsed = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        parsed = parsed.where(parsed.dt.year.between(*YEARS) & (texts.str.len() > 4))  # ISO 8601 takes 2000 for a year
        numbers = np.asarray((parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), np.float64)
        wrong = np.isnan(numbers) & values.notna().to_numpy()
    else:
        numbers = _numbers(values, _decimal)
        wrong = np.isinf(numbers)
    if wrong.any():
        refuse(values, wrong, "Write all times as 2026-01-31 18:17:03.979, or all as numbers such as 12.5.")
    return numbers


def unit_of(numbers: Floats, name: str, *, mooncake: bool) -> TimeUnit:
    """Return the unit of a column of times, from its name or from the size of times since 1970.

    Other numbers are taken as seconds, except in Mooncake's traces, which count whole milliseconds.
    """
    if named := re.search(r"[\W_](ms|s)\W*$", name.lower()):
        return "ms" if named[1] == "ms" else "s"
    first, last, whole = numbers.min(), numbers.max(), bool((numbers == np.floor(numbers)).all())
    for unit, seconds in SECONDS.items():
        if EPOCH_S[0] <= first * seconds and last * seconds <= EPOCH_S[1]:
            return unit
    if last >= EPOCH_S[0] or (SPREADSHEET_DAYS[0] < first and last < min(first + 400, SPREADSHEET_DAYS[1])):
        raise InputError(
            f"the unit of {name}, from {first:.15g} to {last:.15g}, is not clear. Write dates such as"
            " 2026-01-31 18:17:03.979, or give the unit with time_unit or --time-unit."
        )
    return "ms" if mooncake and whole else "s"
