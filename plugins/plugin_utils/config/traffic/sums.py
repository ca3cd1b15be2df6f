"""A summary of usage, in which a row adds up the requests of a period."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...errors import InputError
from ...records.workload import TimeUnit
from . import columns, times
from .reading import Reading


@dataclass(frozen=True)
class Sums:
    column: str  # that counts each row's requests
    requests: int
    mean_input: float
    mean_output: float
    duration_s: float | None

    @property
    def rate(self) -> float | None:
        return self.requests / self.duration_s if self.duration_s else None

    @property
    def explanation(self) -> str:
        output = f", output_len: {self.mean_output:.0f}" if self.mean_output else ""
        rate = f", and report with --average-demand {self.rate:.3g} and your peak as --demand" if self.rate else ""
        return (
            f"Its rows are sums of requests ({self.column}), so it has no single request to send, and no peak."
            f" To measure its means, write workload: {{input_len: {self.mean_input:.0f}{output}}}{rate}."
            f" If a row is one request, remove {self.column}."
        )


def of(file: Reading, rows: pd.DataFrame, counts: "pd.Series[int]", unit: TimeUnit | None) -> Sums:
    """Return the totals of these rows, which each count several requests."""
    column, total = file.names["requests"], int(counts.sum())
    is_timed = "time" in file.numbers and not file.numbers["time"][rows.index].hasnans
    if not is_timed or not counts.all() or (rows["input"] < counts).any():
        raise InputError(
            f"its {column} gives a row several requests, and the tokens could be their sum or those of each. Export one"
            f" row for each request, or sums with a time in every row. If a row is one request, remove {column}."
        )
    return Sums(column, total, rows["input"].sum() / total, rows["output"].sum() / total, _duration_s(file, unit))


def _duration_s(file: Reading, unit: TimeUnit | None) -> float | None:
    """Return the time that all periods cover, even empty ones. If no end is given, the last is the shortest."""
    starts = np.unique(file.numbers["time"].dropna())
    scale = times.SECONDS["s" if file.has_dates else unit or times.unit_of(starts, file.names)]
    if "end" in file.numbers:
        return float(file.numbers["end"].max() - starts[0]) * scale
    return float(np.ptp(starts) + np.diff(starts).min()) * scale if len(starts) > 1 else None


def refuse_uncounted(names: Mapping[str, str]) -> None:
    """Refuse sums that do not count their requests, such as Anthropic's usage report."""
    for meaning, sign in (("input", "sum"), ("time", "starting")):
        if sign in columns.words(names.get(meaning, "")):
            raise InputError(
                f"its {names[meaning]} shows that a row is a sum, and no column says of how many requests. Add a column"
                " named requests, or export one row for each request."
            )
