"""How long a job should take, as a range. For plans and budgets only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from ..capacity import speed
from ..records.trial import Trial
from ..search import load_probe, tuning
from ..search.schedule import BRIEF_WAVES, MAX_CONCURRENCY
from ..text import duration
from . import rate_time
from .job import Job

# Each pair is (at best, at worst). The first three are a run's throughput over its estimate, and each holds for four
# in five of the measured runs that docs/tested.md names. The others are assumptions.
SPREAD = (1.45, 0.5)  # before any run. Whole runs lose time to ramp-up, uneven replicas and preemption.
SPREAD_FOR_MODEL = (1.3, 1 / 1.3)  # once the model has run on this GPU type, in another layout or workload
SPREAD_FOR_SETUP = (1.2, 1 / 1.2)  # once the same setup has run
DOWNLOAD_GB_S = (1.0, 0.1)
LOAD_GB_S = (3.0, 0.5)
START_S = {"cuda": (60, 400), "cpu": (20, 90)}
PROVISION_S = {"cuda": (120, 900), "cpu": (5, 120)}
UNKNOWN_RUN_S = (60, 1200)  # for a model whose shape could not be read

ASSUMPTIONS = (
    f"Times assume downloads at {DOWNLOAD_GB_S[1]:g} to {DOWNLOAD_GB_S[0]:g} GB/s, loading at {LOAD_GB_S[1]:g} to"
    f" {LOAD_GB_S[0]:g} GB/s, and runs at {SPREAD[1]:.0%} to {SPREAD[0]:.0%} of their estimated speed."
)


@dataclass(frozen=True)
class Span:
    """Seconds."""

    low: float = 0
    high: float = 0

    def __mul__(self, times: float) -> "Span":
        return Span(times * self.low, times * self.high)

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    @property
    def likely(self) -> float:
        return float((self.low * self.high) ** 0.5)


def time_range(span: Span | None) -> str:
    return f"{duration(span.low)} to {duration(span.high)}" if span else "?"


def together(parts: Sequence[Span]) -> Span:
    """Add up times that go wrong for unrelated reasons, and so are seldom all at their best or worst at once."""
    likely = sum(part.likely for part in parts)
    sooner, later = (math.hypot(*(getattr(part, end) - part.likely for part in parts)) for end in ("low", "high"))
    return Span(likely - sooner, likely + later)


@dataclass(frozen=True)
class Experience:
    """What a sweep's valid runs and load probes have shown: for each, its job, and its throughput over the estimate."""

    runs: Sequence[tuple[Job, Trial, float]] = ()

    @classmethod
    def of(cls, jobs: Sequence[Job], trials: Sequence[Trial]) -> "Experience":
        valid = ((job, trial) for job in jobs for trial in job.schedule.own(trials) if trial.rate)
        # A run at a rate shows the replicas' speed only if it fell behind, and so kept them full.
        full = ((job, replace(t, concurrency=job.load.capacity) if t.fell_behind else t) for job, t in valid)
        rates = [(job, trial, trial.rate) for job, trial in full if trial.concurrency]
        probes = ((job, trial) for job in jobs for trial in tuning.probes_of(job.schedule, trials))
        rates += [(job, trial, trial.reading.rate) for job, trial in probes if trial.valid and trial.reading]
        return cls([(job, trial, rate / _rate(job, trial.concurrency)) for job, trial, rate in rates])

    def correction(self, job: Job, concurrency: int) -> tuple[float, tuple[float, float]] | None:
        """Return the factor on a run's estimated throughput, and its spread. Another model's runs say too little."""
        own = [(trial, ratio) for other, trial, ratio in self.runs if other.setup.setup == job.setup.setup]
        if own:
            _, ratio = min(own, key=lambda run: abs(math.log(run[0].concurrency / concurrency)))
            return ratio, SPREAD_FOR_SETUP
        alike = [ratio for other, _, ratio in self.runs if other.download == job.download]
        return (geometric_mean(alike), SPREAD_FOR_MODEL) if alike and job.fit else None


NO_EXPERIENCE = Experience()


def is_possible(job: Job) -> bool:
    """Return whether enough is known about the GPUs for an estimate that is worth showing."""
    gpu = job.machine.type
    return bool(gpu.bandwidth_gb_s and gpu.tflops and (job.machine.memory_mib or gpu.device == "cpu"))


def provisioning(device: str) -> Span:
    return Span(*PROVISION_S[device])


def downloading(size_gb: float) -> Span:
    return Span(*(size_gb / rate for rate in DOWNLOAD_GB_S))


def starting(job: Job) -> Span:
    size_gb = job.shape.size_gb if job.shape else 0
    return Span(*START_S[job.machine.type.device]) + Span(*(size_gb / rate for rate in LOAD_GB_S))


def concurrencies(job: Job) -> list[int]:
    """List the concurrencies of the runs to expect, in order. A search usually takes four."""
    schedule = job.schedule
    if schedule.rate:
        return [job.load.capacity] * rate_time.run_count(schedule)
    if schedule.concurrency:
        listed = sorted(set(schedule.concurrency), reverse=True)
        return [concurrency for concurrency in listed for _ in range(schedule.runs_at(concurrency))]
    extra = schedule.runs_at(job.load.capacity) - 1 + (3 if schedule.objective else 0)
    factors = (1, 2, 0.5, 1.4, *[1] * extra)
    return [min(math.ceil(factor * job.load.capacity), MAX_CONCURRENCY) for factor in factors]


def _rate(job: Job, concurrency: int) -> float:
    """Estimate the output tokens a second.

    Without a shape there is only a guess at how they grow, for a run to correct.
    """
    if job.fit is None:
        return math.sqrt(concurrency)
    workload = job.settings.workload
    generating_s = workload.output_len * concurrency / speed.rate(job.fit, concurrency)
    thinking_s = (1 - 1 / workload.turns) * workload.think_time_s
    return workload.output_len * concurrency / (generating_s + thinking_s)


def running(job: Job, concurrency: int, experience: Experience = NO_EXPERIENCE) -> Span:
    correction = experience.correction(job, concurrency)
    if job.fit is None and correction is None:
        return Span(*(max(seconds, rate_time.least_s(job)) for seconds in UNKNOWN_RUN_S))
    workload, schedule = job.settings.workload, job.schedule
    factor, spread = correction or (1, SPREAD)
    if schedule.rate:
        most = factor * _rate(job, concurrency) / workload.output_len
        return Span(*sorted(rate_time.mean_run_s(job, share * most) for share in spread))
    likely_s = schedule.size(concurrency) * workload.turns * workload.output_len / (factor * _rate(job, concurrency))
    least_s = 0 if schedule.num_prompts else schedule.min_duration_s
    return Span(*(max(least_s, likely_s / share) for share in spread))


def first_run(job: Job, experience: Experience = NO_EXPERIENCE) -> Span:
    return confirming(job, experience) if job.load.is_probed else running(job, concurrencies(job)[0], experience)


def confirming(job: Job, experience: Experience = NO_EXPERIENCE) -> Span:
    """Estimate the time of the run that follows load probes, if it agrees with them."""
    load = job.load.highest_concurrency
    if tuning.may_be_brief(job.schedule):
        job = replace(job, settings=job.settings.model_copy(update={"waves": BRIEF_WAVES}))
    return running(job, load, experience)


def probing(job: Job, experience: Experience = NO_EXPERIENCE) -> Span:
    """Estimate the time of one load probe: reading its long first prompts, and then its window."""
    load, workload, least_s = job.load.highest_concurrency, job.settings.workload, tuning.least_window_s(job.schedule)
    if job.fit is None:
        return Span(least_s, load_probe.longest_s(least_s, math.inf))
    factor, (best, worst) = experience.correction(job, load) or (1, SPREAD)
    ramp_s = load * workload.mean_context / (factor * speed.prompt_rate(job.fit))
    wave_s = load * workload.output_len / (factor * _rate(job, load))
    return Span(ramp_s / best + least_s, ramp_s / worst + load_probe.longest_s(least_s, wave_s / worst))
