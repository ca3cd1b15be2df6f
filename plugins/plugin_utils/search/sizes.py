"""How many requests a run has. The client has no limit on time, so a run is sized by the pace of those before it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..records.trial import Trial
from ..records.window import share_above
from .noise import MARGIN
from .schedule import PlannedRun, Schedule

# A ranked window lasts this share of one request's time, between one and so many times min_duration_s.
WAVE_SHARE, LONGEST = 1 / 3, 3
SEARCH_SHARE = 0.5  # of a ranked run's window or waves
USUAL_TOKEN_S = 0.03  # of full engines, until a run shows their pace
LEAST_EACH, LEAST_STEPS, LEAST_WAVES = 4, 64, 2  # a window has so many requests a replica and steps, or so many waves
SETTLING_WAVES = 0.9  # of requests that start apart. By then their contexts are within 1% of the lasting ones.
LONG_TAIL = 3  # times as long at least, to settle where lengths vary: the longest requests hold most of the cache
PREFIX_ROUNDS = 3  # by which 95% of the prefixes have been seen
SLOW_REQUESTS = 6  # above an objective's percentile, in a ranked window
# At a rate: the least requests in a run and in its ramp, and the least latencies that its ramp and its window last.
LEAST_ARRIVALS, LEAST_RAMP = 50, 5
RAMP_LATENCIES, WINDOW_LATENCIES = {"mid-stream": 0.25, "apart": 1.5}, 2
OUTGROWN = 2  # a run is made again if its own pace calls for so many times its requests


def sized(run: PlannedRun, schedule: Schedule, known: Sequence[Trial], capacity: int) -> PlannedRun:
    """Fill in a run's size. `capacity` is the sequences that the replicas hold, until a run shows how many they do."""
    held = _nearest([trial for trial in known if trial.fills_at], run.concurrency).fills_at or capacity
    run = replace(run, cuts=not any("e2el" in name for name in schedule.objective))
    if run.rate == "recorded":
        return replace(run, num_prompts=schedule.num_prompts or 1)
    if run.rate:
        return _at_rate(run, run.rate, schedule, known, held)
    return _at_concurrency(run, schedule, known, held)


def is_too_short(run: PlannedRun, made: Trial, again: PlannedRun) -> bool:
    """Return whether a run has to be made again. `again` is its size by what it has shown itself."""
    was_paced = bool(run.ramp) and not run.rate and 2 * made.requests_s > run.sending_rate
    growth = max(again.num_prompts / run.num_prompts, (again.num_prompts - again.ramp) / (run.num_prompts - run.ramp))
    return made.faults == ("no-window",) or (made.valid and (was_paced or growth >= OUTGROWN))


def most_at_a_rate(schedule: Schedule) -> int:
    """Return the most requests in a run at a rate: as many as the highest concurrency would call for."""
    return schedule.num_prompts or WINDOW_LATENCIES * schedule.waves * schedule.max_concurrency


def _at_concurrency(run: PlannedRun, schedule: Schedule, known: Sequence[Trial], held: int) -> PlannedRun:
    load, share = run.concurrency, SEARCH_SHARE if run.is_search else 1
    nearest = _nearest([trial for trial in known if trial.requests_s], load)
    # Throughput grows with the concurrency somewhere between not at all and in full, and only while there is room.
    # A budget needs the slower of the two, and the size is for at most twice that pace.
    ratio = min(load, held) / min(nearest.concurrency, held)
    pace, slowest = nearest.requests_s * min(math.sqrt(ratio), OUTGROWN * ratio), nearest.requests_s * min(1, ratio)
    least_s = 0 if schedule.is_shared else schedule.min_duration_s  # there, the tokens are announced beforehand
    if not schedule.is_steady:
        waves = math.ceil(share * max(schedule.waves, least_s * pace / load))
        count = load if schedule.waves_apart else _whole(schedule.num_prompts or waves * load, schedule)
        return replace(run, num_prompts=count, seconds=count / slowest if pace else 0)

    queue = load - held if load > (1 + MARGIN) * held else 0
    is_apart = schedule.start == "apart"
    ramp = _ramp(schedule, load, SETTLING_WAVES * load if is_apart else 0)
    longest = LONGEST * least_s * (pace or load / (USUAL_TOKEN_S * schedule.output_len))
    timed = share * max(least_s * pace, min(WAVE_SHARE * load, longest))
    least = min(LEAST_WAVES * load, max(LEAST_EACH * schedule.replicas, LEAST_STEPS * load / schedule.output_len))
    if any("no-window" in trial.faults for trial in known):
        least = LEAST_WAVES * load
    if schedule.is_shared:  # no least time lengthens its window, and a median needs so many requests
        least = max(least, LEAST_EACH)
    for_objective = 0 if run.is_search else _for_objective(schedule, load)
    window = max(timed, least, load if schedule.varies else 0, for_objective)
    unit = load if is_apart else 1  # requests that start apart are not evenly so, and only whole waves even that out
    count = ramp + queue + math.ceil(window / unit) * unit
    opening_s = max(nearest.ramp_s * load / nearest.concurrency, (ramp - load) / slowest) if pace else 0
    seconds = opening_s + (count - ramp) / slowest if pace else 0
    return replace(run, num_prompts=count, ramp=ramp, under_way=load if is_apart else load - queue, seconds=seconds)


def _at_rate(run: PlannedRun, rate: float, schedule: Schedule, known: Sequence[Trial], held: int) -> PlannedRun:
    share = SEARCH_SHARE if run.is_search else 1
    # Far above what the replicas serve, more requests would only wait.
    most = max((trial.requests_s for trial in known if trial.valid and (trial.backlog or not trial.lasts)), default=0)
    served = min(rate, run.peak_requests_s or most or rate)
    latency_s = _latency_s(served, known)
    in_flight = served * latency_s
    if not schedule.is_steady:
        wanted = max(LEAST_ARRIVALS, WINDOW_LATENCIES * schedule.waves * in_flight, schedule.min_duration_s * served)
        count = _whole(schedule.num_prompts or min(math.ceil(wanted), most_at_a_rate(schedule)), schedule)
        return replace(run, num_prompts=count, seconds=count / served + latency_s)

    under_way = min(round(in_flight), held) if schedule.start == "mid-stream" else 0
    ramp = under_way + _ramp(schedule, LEAST_RAMP, RAMP_LATENCIES[schedule.start] * in_flight)
    seconds = max(LONGEST * schedule.min_duration_s, WINDOW_LATENCIES * latency_s)
    # A clear miss shows in few requests. A rate that they leave open is tried again, with enough for its percentile.
    judging = _for_objective(schedule, in_flight) if run.repeat or not run.is_search else 0
    window = max(LEAST_ARRIVALS, share * max(served * seconds, judging))
    ramp = min(ramp, most_at_a_rate(schedule) // 2)
    count = min(ramp + math.ceil(window), most_at_a_rate(schedule))
    full = _nearest([trial for trial in known if trial.ramp_s], held)
    lead_s = under_way * full.ramp_s / full.concurrency
    planned = replace(run, num_prompts=count, ramp=ramp, under_way=under_way, lead_s=lead_s)
    return replace(planned, latency_s=latency_s, seconds=lead_s + (count - under_way) / served)


def _latency_s(rate: float, known: Sequence[Trial]) -> float:
    """Expect the latency of the run that served the nearest rate, scaled as it is near the peak: with the rate."""
    timed = [trial for trial in known if trial.latency_s and trial.requests_s]
    unqueued = [trial for trial in timed if trial.lasts and not trial.backlog] or timed
    nearest = min(unqueued, key=lambda trial: abs(math.log(trial.requests_s / rate)), default=None)
    return nearest.latency_s * min(2, max(0.5, rate / nearest.requests_s)) if nearest else 0


def _for_objective(schedule: Schedule, in_flight: float) -> float:
    """Count the requests that a window needs to judge the objective. The last ones end after it, and have no e2el."""
    parts = (name.split("_") for name in schedule.objective)
    counts = (SLOW_REQUESTS / share_above(stat) + (3 * in_flight if kind == "e2el" else 0) for stat, kind, _ in parts)
    return max(counts, default=0)


def _ramp(schedule: Schedule, first: int, settling: float) -> int:
    """Count the requests before a window: the first ones, and those that it takes to settle or to see the prefixes."""
    slowness = max(LONG_TAIL, schedule.tail_waves) if schedule.varies and schedule.start == "apart" else 1
    for_prefixes = PREFIX_ROUNDS * schedule.multiple_of if schedule.multiple_of > 1 else 0
    return max(first + math.ceil(slowness * settling), for_prefixes)


def _whole(count: int, schedule: Schedule) -> int:
    return math.ceil(count / schedule.multiple_of) * schedule.multiple_of


def _nearest(trials: Sequence[Trial], load: int) -> Trial:
    """Return the latest of the runs at the nearest concurrency, or else one that shows nothing."""
    found = (trial for trial in reversed(trials) if not trial.rate)
    return min(found, key=lambda trial: abs(math.log(trial.concurrency / load)), default=Trial("", "", load, 0))
