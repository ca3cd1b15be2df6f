"""Which arrival rate to measure next, and with how many requests. Each choice follows from the runs so far."""

import math
from collections.abc import Collection, Sequence

from ..records.load import Rate, Rates
from ..records.trial import Trial

START_SHARE = 0.8  # of the pace of a wave that fills the replicas
BEHIND_SHARE = 0.9  # of the pace of a run that fell behind
FIRST_STEP, LATER_STEP = 1.5, 2  # the first is taken twice
GAP = 1.12  # between a rate that is met and one that is missed, at which the search ends
LEAD = 1.05  # by which a layout must beat the best one before it
MAX_RUNS, MAX_FAULTS = 12, 2
OVERLAP = 0.5  # open requests on average, below which a lower rate makes none faster
LEAST_REQUESTS = 50
LATENCIES_PER_WAVE = 2  # the drain after the last arrival is one latency, so the default makes it a ninth of a run
LIGHT_LOAD_SHARE = 0.25  # an assumption: the latency under a light load over that of full replicas


def asks_for(rates: Rates | None, rate: Rate | None) -> bool:
    """Whether a run's load is of the kind that a study asks for."""
    return (rates is None, rates == "recorded") == (rate is None, rate == "recorded")


def wanted(
    rates: Rates,
    firsts: Sequence[Trial],
    within: Collection[Rate | None],
    wave_pace: float,
    leader: float,
    repeats: int,
) -> list[tuple[Rate, int]]:
    """Rates and repeats by falling worth. `firsts` are the settled first runs, and `within` those in the objective.

    `wave_pace` is the requests a second of an unrecorded wave, and `leader` the best rate of the cell's other layouts.
    """
    by_rate = {trial.offered: trial for trial in firsts if isinstance(trial.offered, float)}
    chosen: list[Rate] = ["recorded"]
    if rates == "auto":
        met = {rate for rate, trial in by_rate.items() if rate in within and not trial.fell_behind}
        if step := _step(by_rate, met, LEAD * leader or START_SHARE * wave_pace or 1, leader):
            return [(step, 0)]
        chosen = [*sorted(met)[-1:]]
    elif rates != "recorded":
        proven = max((rate for rate, trial in by_rate.items() if trial.valid), default=0)
        limit = min((rate for rate, trial in by_rate.items() if trial.crashed and rate > proven), default=math.inf)
        chosen = [*sorted({float(rate) for rate in rates if rate < limit})]
    return [(rate, repeat) for repeat in range(repeats) for rate in chosen]


def _step(tried: dict[float, Trial], met: set[float], start: float, leader: float) -> float | None:
    """A fault that no load explains says nothing of its rate, so one beside it is tried."""
    faults = {rate for rate, trial in tried.items() if not (trial.valid or trial.overloaded)}
    if len(tried) >= MAX_RUNS or len(faults) >= MAX_FAULTS:
        return None
    low = max(met, default=0)
    high = min((rate for rate in tried.keys() - met - faults if rate > low), default=math.inf)
    step, served = FIRST_STEP if len(tried) <= 2 else LATER_STEP, _served(tried.values())
    if high == math.inf:
        target = low * step or start
    elif low:
        target = 0 if high / low <= GAP else math.sqrt(low * high)
    elif (leader and high <= GAP * leader) or (
        tried[high].valid and not tried[high].fell_behind and high * tried[high].latency_s < OVERLAP
    ):
        target = 0
    else:
        target = min(high / step, BEHIND_SHARE * served)
    return next((rate for rate in (_rounded(target), _rounded(0.98 * target)) if rate and rate not in tried), None)


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")


def _served(trials: Collection[Trial]) -> float:
    """The most requests a second that a run got through while it fell behind."""
    return max((trial.prompts_per_s for trial in trials if trial.valid and trial.fell_behind), default=math.inf)


def size(rate: float, trials: Sequence[Trial], capacity: int, wave_pace: float, waves: int, least_s: float) -> int:
    """Enough requests to outlast ramp-up several times. Far above what the replicas serve, more would only wait."""
    kept_up = {t.offered: t for t in trials if t.valid and not t.fell_behind and isinstance(t.offered, float)}
    most = min(_served(trials), wave_pace or math.inf)
    if kept_up:
        nearest = min(kept_up, key=lambda other: abs(math.log(other / rate)))
        open_requests = rate * kept_up[nearest].latency_s * max(1, rate / nearest)
    else:
        open_requests = capacity * rate / most * max(LIGHT_LOAD_SHARE, rate / most)
    steady = LATENCIES_PER_WAVE * waves * min(capacity, open_requests)
    return math.ceil(max(LEAST_REQUESTS, steady, least_s * min(rate, LATER_STEP * most)))


def pace(trials: Sequence[Trial], rate: Rate) -> float:
    """Requests a second to expect of a run, as a budget needs it; 0 before any run has ended."""
    ended = [trial for trial in trials if trial.prompts_per_s]
    if not ended or rate == "recorded":
        return min((trial.prompts_per_s for trial in ended), default=0)
    return min(BEHIND_SHARE * rate, _served(ended))
