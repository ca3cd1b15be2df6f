"""The requests a second that a job should serve, at its peak or within its objective. These are estimates."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from ..capacity import speed
from ..capacity.fit import Fit
from ..records.window import share_above
from ..search import limit, queueing
from . import estimate
from .job import Job

# A job's speed over its estimate: at worst, most likely and at best.
SPEEDS = (0.5, 0.9, 1.5)
LEAST_BATCH = 1 / limit.LATER_STEP  # a search gives up at its first step below one request in each replica
HALVINGS = 8  # of the range of batches, which leave less than 3% of it open
MAX_SLOTS = 1000  # with more, hardly any request waits for room at the rates that a search tries


@dataclass(frozen=True)
class Forecast:
    requests_s: float  # likely, of all the job's replicas: at the peak, or the highest arrival rate within the objective
    low: float
    high: float
    may_miss: bool  # the objective could be out of reach; the range is then for the case that it is met


def forecast(job: Job) -> Forecast | None:
    """Estimate what a job serves, or return None if it does not fit or its GPUs' speed is unknown."""
    engine = _engine(job)
    if engine is None:
        return None
    slow, likely, fast = SPEEDS
    if not job.settings.objective:
        peak = engine.peak()
        return Forecast(likely * peak, slow * peak, fast * peak, may_miss=False)
    needed = min(fast, engine.speed_needed(0))
    may_miss = needed > slow
    if may_miss:
        slow, likely = needed, max(likely, math.sqrt(needed * fast))
    low, middle, high = sorted(engine.rate_within_objective(share) for share in (slow, likely, fast))
    return Forecast(middle, low, high, may_miss)


def unmet(job: Job) -> str | None:
    """Return why even a lone request would miss the objective at the fast end of the range, or None."""
    engine = _engine(job)
    if engine is None:
        return None
    for name, most in job.settings.objective.items():
        least = 1000 * engine.latency_s(name, 0) / SPEEDS[-1]
        if least > most:
            shown = f"{least:,.0f}" if least >= 100 else f"{least:.3g}"
            return f"even with one request at a time, {name} is estimated at {shown} or more, and the limit is {most:g}"
    return None


def _engine(job: Job) -> "_Engine | None":
    fit = job.fit
    if fit is None or not estimate.is_possible(job) or not job.layout.replicas or fit.misfit():
        return None
    return _Engine(job, fit)


class _Engine:
    """One of a job's engines at its estimated speed. A `batch` is the mean number of requests that it is writing."""

    def __init__(self, job: Job, fit: Fit) -> None:
        self.job, self.fit, self.workload = job, fit, job.settings.workload
        self.full = speed.batch_at(fit, job.load.highest_concurrency)
        self.caution = speed.caution(fit)
        self.prompt = self.workload.prompt_len

    def peak(self) -> float:
        """Return the requests a second of all engines when they are full."""
        writing_s = self.workload.output_len * self.token_s(self.full)
        thinking_s = (1 - 1 / self.workload.turns) * self.workload.think_time_s
        return self.fit.layout.engines * self.full / (writing_s + thinking_s)

    def rate_within_objective(self, share: float) -> float:
        """Return the arrival rate that a search would rank, if the engines had this share of their estimated speed."""
        met, missed = LEAST_BATCH, self.full
        for _ in range(HALVINGS):
            batch = math.sqrt(met * missed)
            met, missed = (batch, missed) if self.speed_needed(batch) <= share else (met, batch)
        peak, engines = share * self.peak(), self.fit.layout.engines
        slots = round(self.full * engines)
        unqueued = queueing.highest_rate(self.job.settings.objective, peak, slots if slots <= MAX_SLOTS else None)
        highest = limit.FIRST_SHARE * limit.top_rate(peak, unqueued)
        return limit.RANKED_SHARE * min(highest, share * engines * self.arrivals_s(met))

    def speed_needed(self, batch: float) -> float:
        """Return the share of its estimated speed at which it would just meet the objective."""
        limits = self.job.settings.objective.items()
        return max(1000 * self.latency_s(name, batch) / (most or math.ulp(1)) for name, most in limits)

    def arrivals_s(self, batch: float) -> float:
        return batch / (self.workload.output_len * self.token_s(batch))

    def latency_s(self, name: str, batch: float) -> float:
        """Return a latency that an objective names, such as `p99_ttft_ms`. A batch of 0 gives a lone request's."""
        statistic, latency, _ = name.split("_")
        if latency == "ttft":
            return self.first_token_s(statistic, batch)
        if latency == "itl" and statistic != "mean":
            return self.gap_s(statistic, batch)
        # Random arrivals make the batch vary by its square root.
        token_s = self.token_s(min(self.full, batch + NormalDist().inv_cdf(1 - share_above(statistic)) * batch**0.5))
        if latency == "e2el":
            return self.first_token_s("mean", batch) + (self.length("output", statistic) - 1) * token_s
        return token_s

    def token_s(self, batch: float) -> float:
        """Return the mean time of a step, with its share of the prompts that arrive."""
        return self.step_s(batch, batch * self.prompt / self.workload.output_len)

    def gap_s(self, statistic: str, batch: float) -> float:
        """Return a percentile of the time between tokens. The steps that also read a prompt are the slow ones."""
        part = min(self.prompt, self.job.server.step_tokens or math.inf)
        with_prompts = batch * self.prompt / self.workload.output_len / part
        return self.step_s(batch, part * max(1, with_prompts) if with_prompts > share_above(statistic) else 0)

    def first_token_s(self, statistic: str, batch: float) -> float:
        """Return the time to read a prompt of the statistic's length, and to wait for the prompts ahead of it."""
        own_s = self.reading_s(self.length("input", statistic), batch)
        if not batch:
            return own_s
        each_s = self.step_s(batch, self.prompt) - self.step_s(batch, 0)
        busy = min(0.99, self.arrivals_s(batch) * each_s)
        multiple = busy if statistic == "mean" else math.log(max(1, busy / share_above(statistic)))
        return own_s + self.token_s(batch) + multiple * each_s / (2 * (1 - busy))

    def reading_s(self, tokens: float, batch: float) -> float:
        steps = math.ceil(tokens / (self.job.server.step_tokens or tokens))
        return steps * self.step_s(batch, tokens / steps)

    def step_s(self, batch: float, prompt: float) -> float:
        """The stages of a pipeline work on different batches, and each batch passes through all."""
        stages = min(self.fit.layout.pp, max(1, batch))
        work = speed.step_work(self.fit, max(1, batch / stages), self.workload.mean_context, prompt / stages)
        return self.caution * speed.step_s(self.fit, work)

    def length(self, side: str, statistic: str) -> float:
        """Return the mean or a percentile of the lengths of the `input` or the `output`."""
        workload, traffic = self.workload, self.job.traffic
        if traffic and statistic != "mean":
            return traffic.percentiles[side][statistic]
        least, most = workload.input_bounds if side == "input" else workload.output_bounds
        return most - share_above(statistic) * (most - least) + (workload.prefix_len if side == "input" else 0)
