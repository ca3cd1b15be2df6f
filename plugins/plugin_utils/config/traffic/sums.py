"""A summary of usage, in which a row adds up the requests of a period."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...errors import InputError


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
        )


def of(rows: pd.DataFrame, counts: "pd.Series[int]", column: str) -> Sums:
    """Return the totals of rows that each count several requests. The last period is as long as the shortest."""
    if "time" not in rows or not counts.all() or (rows["input"] < counts).any():
        raise InputError(
            f"its {column} gives a row several requests, and the tokens could be their sum or those of each. Export one"
            f" row for each request, or sums with a time in every row. If a row is one request, remove {column}."
        )
    starts, total = np.unique(rows["time"]), int(counts.sum())
    duration_s = float(np.ptp(starts) + np.diff(starts).min()) if len(starts) > 1 else None
    return Sums(column, total, rows["input"].sum() / total, rows["output"].sum() / total, duration_s)
