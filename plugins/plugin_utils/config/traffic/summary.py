"""What is in a traffic file. The names are the keys of `rentbench traffic --json`."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from ...records.load import HOURS_PER_DAY, HOURS_PER_WEEK, Demand
from ...records.workload import TimeUnit, TrafficForm
from ...text import counted
from . import columns
from .sums import Sums
from .table import TrafficTable

PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass(frozen=True)
class TrafficSummary:
    """The figures of a traffic file. Whatever the file does not say is None."""

    form: TrafficForm
    requests: int
    skipped: int
    estimated: bool
    mean_input_len: float
    mean_output_len: float | None
    input_len: dict[str, int] | None
    output_len: dict[str, int] | None
    duration_s: float | None
    mean_rate: float | None
    peak_rate: float | None  # in the busiest second
    peak_minute_rate: float | None
    shared: float | None  # of the prompts' tokens
    block_tokens: int | None
    time_unit: TimeUnit | None
    columns: dict[str, str]
    models: dict[str, int]  # the rows that name each
    notes: list[str]


def summarise(whole: TrafficTable) -> TrafficSummary:
    table = whole.with_outputs()
    requests, hashed = table.requests, "hashes" in table.names
    inputs, outputs = requests["input"], requests["output"]
    duration_s = round(float(np.ptp(requests["time"])), 6) if table.timed else None
    found = TrafficSummary(
        form=table.form,
        requests=len(requests),
        skipped=table.skipped,
        estimated=table.estimated,
        mean_input_len=float(inputs.mean()),
        mean_output_len=float(outputs.mean()) or None,
        input_len=_spread(inputs),
        output_len=_spread(outputs) if outputs.any() else None,
        duration_s=duration_s,
        mean_rate=len(requests) / duration_s if duration_s else None,
        peak_rate=_peak(requests["time"], 1) if duration_s else None,
        peak_minute_rate=_peak(requests["time"], 60) if duration_s and duration_s >= 60 else None,
        shared=table.shared() if hashed or table.form != "lengths" else None,
        block_tokens=table.block if hashed else None,
        time_unit=table.time_unit if table.timed else None,
        columns=table.names,
        models=table.models,
        notes=notes(table),
    )
    return _of_sums(found, table.sums) if table.sums else found


def _of_sums(of_rows: TrafficSummary, sums: Sums) -> TrafficSummary:
    """Keep the figures that sums can give: the means, and neither a spread nor a peak."""
    return replace(
        of_rows,
        requests=sums.requests,
        mean_input_len=sums.mean_input,
        mean_output_len=sums.mean_output or None,
        input_len=None,
        output_len=None,
        duration_s=sums.duration_s,
        mean_rate=sums.rate,
        peak_rate=None,
        peak_minute_rate=None,
        notes=[sums.explanation, *of_rows.notes],
    )


def demand(table: TrafficTable) -> Demand | None:
    """Return the peak and average rates. The peak is the busiest minute's, since a queue absorbs a shorter burst."""
    duration_s = float(np.ptp(table.requests["time"])) if table.timed else 0
    if not duration_s:
        return None
    average = len(table.requests) / duration_s
    peak = max(average, _peak(table.requests["time"], 60))
    return Demand(peak, average, _hourly_peaks(table.requests["time"], peak))


def _hourly_peaks(times: "pd.Series[float]", peak: float) -> tuple[float, ...]:
    """Return the rate in each hour's busiest minute, if the trace lasts a day.

    What is beyond its whole days, or beyond a week, is folded onto its start.
    """
    elapsed = times - times.min() // 60 * 60
    count = round(elapsed.max() / 3600)
    if count < HOURS_PER_DAY:
        return ()
    peaks = np.zeros(min(count - count % HOURS_PER_DAY, HOURS_PER_WEEK))
    for hour, own in elapsed.groupby(np.minimum(elapsed // 3600, count - 1)):
        place = int(cast(float, hour)) % len(peaks)
        peaks[place] = max(peaks[place], _peak(own, 60))
    peaks[peaks.argmax()] = peak  # the busiest minute of all may span two hours
    return tuple(peaks.tolist())


def notes(table: TrafficTable) -> list[str]:
    """List what was assumed or left out in reading the file."""
    found = list(table.notes)
    if table.skipped:
        found.append(f"Skipped, for having no input or no output: {counted(table.skipped, 'row')}.")
    output = table.names.get("output")
    if output and columns.meaning_of(output) == "cap":
        found.append(f"Each answer is taken to be as long as its {output}. If they are shorter, set output_len.")
    if table.estimated:
        found.append("Lengths are estimated at four bytes a token. A run counts them with the model's tokenizer.")
    if table.timed and table.time_unit:
        found.append(f"Times are read as {UNIT_NAMES[table.time_unit]}. If they are not, set time_unit or --time-unit.")
    return found


def _spread(lengths: "pd.Series[int]") -> dict[str, int]:
    found = np.percentile(lengths, list(PERCENTILES.values()), method="inverted_cdf")
    return dict(zip(PERCENTILES, map(int, found), strict=True))


def _peak(times: "pd.Series[float]", window_s: float) -> float:
    ordered = np.round(times.to_numpy() * 1e6)
    return float((np.searchsorted(ordered, ordered + window_s * 1e6) - np.arange(len(ordered))).max() / window_s)
