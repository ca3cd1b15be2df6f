"""Loads that are arrival rates, in requests a second."""

from dataclasses import dataclass
from typing import Literal

Rate = float | Literal["recorded"]  # of one run
Rates = list[float] | Literal["auto", "recorded"]  # as a study asks for them
HOURS_PER_DAY, HOURS_PER_WEEK = 24, 168


@dataclass(frozen=True)
class Demand:
    """Requests a second that are to be served."""

    peak: float
    average: float
    hours: tuple[float, ...] = ()  # the peak of each hour of a day or a week, if that is known


def load_label(concurrency: int | None, rate: Rate | None) -> str:
    if rate is None:
        return f"concurrency {concurrency or 'not stated'}"
    return "the recorded times" if rate == "recorded" else f"{rate:,g} requests/s"
