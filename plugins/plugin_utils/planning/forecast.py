"""The requests a second that a job should serve, at its peak or within its objective. These are estimates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ..search import limit, queueing
from . import estimate
from .expected_engine import ExpectedEngine
from .job import Job

# Each of these is (at worst, most likely, at best).
SPEEDS = (0.3, 0.7, 1.45)  # a job's speed over its estimate, from benchmarks/shortlist_accuracy.py
HITS = (0, 0.5, 1)  # assumed: how much of a log's shared text or a conversation's history is still in the cache
QUANTILES = (0.1, 0.5, 1)  # of the speeds that can meet an objective
LEAST_BATCH = 1 / limit.LATER_STEP  # a search gives up at its first step below one request in each replica
HALVINGS = 8  # of the range of batches, which leave about 3% of it open
MAX_SLOTS = 1000  # with more, hardly any request waits for room at the rates that a search tries


@dataclass(frozen=True)
class Forecast:
    """Requests a second of all the job's replicas: at the peak, or the highest arrival rate within the objective.

    Each turn of a conversation is a request.
    """

    requests_s: float  # most likely
    low: float
    high: float
    may_miss: bool  # the objective could be out of reach; the range is then for the case that it is met


def forecast(job: Job) -> Forecast | None:
    """Estimate what a job serves.

    Return None if it does not fit, its GPUs' speed is unknown, or separate replicas read its prompts.
    """
    engines, objective = _engines(job), job.settings.objective
    if not engines:
        return None
    if not objective:
        low, likely, high = sorted(_peak(job, engine, speed) for engine, speed in zip(engines, SPEEDS, strict=True))
        return Forecast(likely, low, high, may_miss=False)
    # If the objective is met, the latencies are those of a speed between what a lone request needs and the best.
    least = min(SPEEDS[-1], _speed_needed(engines[-1], objective, 0))
    given_met = (least * (SPEEDS[-1] / least) ** quantile for quantile in QUANTILES)
    low, likely, high = sorted(
        _rate_within_objective(job, engine, speed, max(speed, for_latencies))
        for engine, speed, for_latencies in zip(engines, SPEEDS, given_met, strict=True)
    )
    return Forecast(likely, low, high, may_miss=_speed_needed(engines[0], objective, 0) > SPEEDS[0])


def unmet(job: Job) -> str | None:
    """Return why even a lone request would miss the objective at the fast end of the range, or None."""
    engines = _engines(job)
    if not engines:
        return None
    for name, most in job.settings.objective.items():
        least = 1000 * engines[-1].latency_s(name, 0) / SPEEDS[-1]
        if least > most:
            shown = f"{least:,.0f}" if least >= 1000 else f"{least:.4g}"
            return (
                f"even with one request at a time, {name} is estimated at {shown} or more, over the limit of {most:,g}"
            )
    return None


def _engines(job: Job) -> list[ExpectedEngine]:
    """Return one of the job's engines for each of HITS, or none if no estimate is possible."""
    fit, workload = job.fit, job.settings.workload
    if fit is None or job.prefill or not (estimate.is_possible(job) and job.layout.replicas) or fit.misfit():
        return []
    if workload.turns > 1 or (workload.traffic and workload.traffic.shared):
        return [ExpectedEngine(job, fit, hits) for hits in HITS]
    return [ExpectedEngine(job, fit, 0)] * len(HITS)


def _peak(job: Job, engine: ExpectedEngine, speed: float) -> float:
    """Return the requests a second of full engines. Only a stated concurrency cannot make up for time to think."""
    workload, answering_s = job.settings.workload, engine.full / (speed * engine.requests_s(engine.full))
    thinking_s = 0 if job.settings.concurrency == "auto" else (1 - 1 / workload.turns) * workload.think_time_s
    return job.layout.engines * engine.full / (answering_s + thinking_s)


def _rate_within_objective(job: Job, engine: ExpectedEngine, speed: float, for_latencies: float) -> float:
    """Return the arrival rate that a search would rank, with one share of the speed for rates and one for latencies."""
    objective, peak = job.settings.objective, _peak(job, engine, speed)
    met, missed = min(LEAST_BATCH, engine.full), engine.full
    if _speed_needed(engine, objective, missed) <= for_latencies:
        met = missed
    for _ in range(HALVINGS if met < missed else 0):
        batch = math.sqrt(met * missed)
        met, missed = (batch, missed) if _speed_needed(engine, objective, batch) <= for_latencies else (met, batch)
    rate = limit.RANKED_SHARE * min(limit.FIRST_SHARE * peak, speed * job.layout.engines * engine.requests_s(met))
    return _unqueued(objective, rate, peak, round(engine.full * job.layout.engines))


def _unqueued(objective: Mapping[str, float], rate: float, peak: float, slots: int) -> float:
    """Lower a rate to where the wait for room in the engines would not miss the objective, as a search does."""
    limits = [(name.partition("_")[0], most) for name, most in objective.items() if "ttft" in name]
    if slots > MAX_SLOTS or all(1000 * queueing.wait_s(one, rate, peak, slots) <= most for one, most in limits):
        return rate
    return min(rate, queueing.highest_rate(objective, peak, slots))


def _speed_needed(engine: ExpectedEngine, objective: Mapping[str, float], batch: float) -> float:
    """Return the share of its estimated speed at which an engine would just meet an objective."""
    return max(1000 * engine.latency_s(name, batch) / (most or math.ulp(1)) for name, most in objective.items())
