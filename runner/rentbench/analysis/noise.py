"""How far repeats can be trusted to agree."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

# Student's t for a two-sided 95% interval, by degrees of freedom. Between entries the larger value serves.
_T95 = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262, 10: 2.228}
_T95 |= {12: 2.179, 15: 2.131, 20: 2.086, 30: 2.042, 60: 2.0}
UNKNOWN_MARGIN = 0.05  # assumed of a single run, so that a small lead is not called a win
MOST_REPEATS = 100


def margin(repeats: Sequence[float]) -> float | None:
    """Return half of the 95% confidence interval on the mean, as a share of the mean. One run has none."""
    if len(repeats) < 2:
        return None
    return _t(len(repeats)) * stdev(repeats) / math.sqrt(len(repeats)) / fmean(repeats)


def repeats_to_tell(a: Sequence[float], b: Sequence[float]) -> int | None:
    """Return the repeats on each side that would put the difference of two means beyond their noise, if it stayed."""
    deviations = (stdev(runs) if len(runs) > 1 else runs[0] * UNKNOWN_MARGIN / 2 for runs in (a, b))
    spread, gap = math.hypot(*deviations), abs(fmean(a) - fmean(b))
    counts = range(max(3, min(len(a), len(b)) + 1), MOST_REPEATS + 1)
    return next((count for count in counts if _t(count) * spread / math.sqrt(count) < gap), None)


def _t(repeats: int) -> float:
    return _T95[max(freedom for freedom in _T95 if freedom < repeats)]


def tied(a: float, a_margin: float | None, b: float, b_margin: float | None) -> bool:
    """Return whether two figures differ by no more than their combined noise."""
    return abs(a - b) <= math.hypot(a * (a_margin or 0), b * (b_margin or 0))


def assumed(margin: float | None) -> float:
    return UNKNOWN_MARGIN if margin is None else margin


def too_close(a: float, a_margin: float | None, b: float, b_margin: float | None) -> bool:
    """Return whether two figures are tied, with a noise assumed for single runs. The page has the same rule."""
    return tied(a, assumed(a_margin), b, assumed(b_margin))
