"""A traffic file's counts and labels, as people and programs write them. What is missing becomes NaN."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError

Floats = NDArray[np.float64]

_LARGEST = 2**53  # of the whole numbers that a float holds
_UNCLEAR_COUNT = re.compile(r"[1-9]\d{0,2}(\.\d{3})+|\d[.,]?\d*[eE]\+?\d+")  # as a spreadsheet may save one
_NUMERIC = ("integer", "floating", "mixed-integer-float", "empty")


def refuse(values: "pd.Series[Any]", wrong: Any, remedy: str) -> NoReturn:
    """Name the first wrong value. Text is not shown, since it may be part of a prompt."""
    place = int(np.argmax(wrong))
    text = str(values.iloc[place])
    shown = text if re.fullmatch(r"[-+\d.,:/'\seTZAPM]{1,40}", text) else "something else"
    raise InputError(f"{values.index.name} {values.index[place]} has {shown} as {values.name}. {remedy}")


def _count(text: str) -> float:
    """Read a whole number. `4.000` could be four or four thousand, so it is not read."""
    if text.isdecimal():
        return float(text)
    if text in ("", "-"):
        return np.nan
    if whole := re.fullmatch(r"(\d+|[1-9]\d{0,2}(?:[,'\s]\d{3})+)(?:\.(?:00?|0{4,}))?", text):
        return float(re.sub(r"\D", "", whole[1]))
    return -np.inf


def numbers(values: "pd.Series[Any]", parse: Callable[[str], float] = _count) -> Floats:
    """Convert a column to numbers. What `parse` cannot read becomes minus infinity."""
    if pd.api.types.infer_dtype(values, skipna=True) in _NUMERIC:
        return values.to_numpy(dtype=float, na_value=np.nan)
    present, found = values.notna().to_numpy(), np.full(len(values), np.nan)
    written = values[present].astype("string")
    if written.str.fullmatch("[0-9]+").all():  # as most are, and it is several times faster
        found[present] = written.astype("Float64")
    else:
        found[present] = [parse(str(value).strip()) for value in values.to_numpy()[present]]
    return found


def are_counts(values: "pd.Series[Any]") -> bool:
    """Return whether most of the first hundred values are counts. `counts` then refuses any other with its line."""
    first = [str(value).strip() for value in values.dropna().head(100)]
    return 2 * sum(_count(text) >= 0 or bool(_UNCLEAR_COUNT.fullmatch(text)) for text in first) > len(first)


def counts(values: "pd.Series[Any]") -> Floats:
    found = numbers(values)
    wrong = (found < 0) | (found > _LARGEST) | (np.floor(found) < found)
    if wrong.any():
        refuse(values, wrong, "Write a whole number in digits alone, such as 1000.")
    return found


def merged(frame: pd.DataFrame, names: Sequence[str]) -> "pd.Series[Any]":
    """Return the first of these columns, with the others' values in the rows that it leaves empty."""
    cells = frame[names[0]] if names else pd.Series(None, index=frame.index, dtype=object)
    for name in names[1:]:
        cells = cells.where(cells.notna(), frame[name])
    return cells


def tally(labels: "pd.Series[str]") -> dict[str, int]:
    return {str(label): rows for label, rows in labels.value_counts().items()}


def texts(values: "pd.Series[Any]") -> "pd.Series[str]":
    """Return labels as text, with 200.0 as 200 and a missing one as empty."""
    return values.astype("string").fillna("").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
