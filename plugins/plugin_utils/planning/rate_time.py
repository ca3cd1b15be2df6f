"""How long the runs of a job at arrival rates should take."""

from statistics import fmean

from ..search import rate_search
from ..search.schedule import Schedule
from .job import Job

SEARCH_RUNS = 5


def run_count(schedule: Schedule) -> int:
    if schedule.rate == "auto":
        return SEARCH_RUNS + schedule.repeats - 1
    rates = len(set(schedule.rate)) if isinstance(schedule.rate, list) else 1
    return rates * schedule.repeats


def least_runs(schedule: Schedule, capacity: int) -> int:
    """Count the runs that a schedule makes at least, at rates or at concurrencies."""
    if schedule.rate:
        return run_count(schedule)
    return sum(map(schedule.runs_at, schedule.concurrency or [capacity]))


def least_s(job: Job) -> float:
    """Return how long the requests of the mean run take to arrive, however fast the replicas are."""
    schedule = job.schedule
    if job.traffic and schedule.rate == "recorded":
        return job.traffic.replay_s
    listed = schedule.rate if isinstance(schedule.rate, list) else []
    return fmean([(schedule.num_prompts or rate_search.LEAST_REQUESTS) / rate for rate in listed] or [0])


def mean_run_s(job: Job, most: float) -> float:
    """Estimate the time of the mean run, on replicas that serve at `most` so many requests a second."""
    schedule = job.schedule
    if schedule.rate == "recorded":
        return max(least_s(job), (schedule.num_prompts or 0) / most)
    rates = set(schedule.rate) if isinstance(schedule.rate, list) else [rate_search.START_SHARE * most]
    return fmean(
        schedule.size_at(rate, (), job.load.capacity, most) / (rate_search.BEHIND_SHARE * min(rate, most))
        for rate in rates
    )
