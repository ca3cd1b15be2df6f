"""Find the saturation point in few runs. Each choice follows from the runs so far, so a search can be resumed."""

import math
from collections.abc import Mapping, Sequence

NOISE = 0.03  # a smaller difference in throughput is a plateau
PEAK_GAP = 1.5  # neighbours of the peak that are closer than this ratio leave nothing to find between them
OBJECTIVE_GAP = 1.15
MIN_POINTS, MAX_POINTS = 4, 12


def next_for_peak(rates: Mapping[int, float], start: int, allowed: Sequence[int]) -> int | None:
    """The next concurrency to try, out of `allowed`, or None when the peak is known.

    Double while that gains, and halve while that gains. A doubling can step over the peak, so then look beside the
    best point, on its better side.
    """
    if not rates:
        return _nearest(start, allowed)
    if len(rates) >= MAX_POINTS:
        return None
    tried = sorted(rates)
    level = [concurrency for concurrency in tried if rates[concurrency] >= max(rates.values()) * (1 - NOISE)]
    peak = level[0]  # among equals, since a curve that falls does so just past its knee

    if level == [tried[-1]] and (higher := _between(2 * tried[-1], tried[-1], math.inf, allowed)):
        return higher
    unbracketed = level == [tried[0]] or (level[0] == tried[0] and len(tried) < 3)
    if unbracketed and (lower := _between(tried[0] / 2, 0, tried[0], allowed)):
        return lower
    place = tried.index(peak)
    neighbours = [other for other in tried[max(0, place - 1) : place + 2] if other != peak]
    distant = [other for other in neighbours if max(other / peak, peak / other) > PEAK_GAP]
    if distant and (distant == neighbours or len(tried) < MIN_POINTS):
        low, high = sorted((peak, max(distant, key=rates.__getitem__)))
        return _between(math.sqrt(low * high), low, high, allowed)
    return None


def is_rising(rates: Mapping[int, float]) -> bool:
    """Whether the highest concurrency beat all the others by more than noise."""
    return all(
        rate < rates[max(rates)] * (1 - NOISE) for concurrency, rate in rates.items() if concurrency < max(rates)
    )


def next_for_objective(rates: Mapping[int, float], met: set[int], allowed: Sequence[int]) -> int | None:
    """The next concurrency to try for the most throughput within a latency objective, once the peak is known."""
    best = max(met, key=rates.__getitem__, default=None)
    if len(rates) >= 2 * MAX_POINTS or (best and rates[best] >= max(rates.values()) * (1 - NOISE)):
        return None
    if best is None:
        return _between(min(rates) / 2, 0, min(rates), allowed)
    missed = min((concurrency for concurrency in rates.keys() - met if concurrency > max(met)), default=None)
    if missed is None or missed / max(met) <= OBJECTIVE_GAP:
        return None
    return _between(math.sqrt(max(met) * missed), max(met), missed, allowed)


def _nearest(target: float, choices: Sequence[int]) -> int | None:
    return min(choices, key=lambda choice: abs(math.log(choice / target)), default=None)


def _between(target: float, low: float, high: float, allowed: Sequence[int]) -> int | None:
    return _nearest(target, [choice for choice in allowed if low < choice < high])
