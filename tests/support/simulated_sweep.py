"""The real search and measuring loop, on simulated engines in virtual time. No figure from here is a measurement."""

import itertools
import json
import math
import random
from bisect import bisect
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean, quantiles

import yaml

from rentbench.control.inventory import TUNE
from rentbench.plugins.agent.measuring import fullness, loop, script, window
from rentbench.plugins.agent.measuring.sampler import Sample
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.study import Study
from rentbench.plugins.plugin_utils.planning import estimate, machine, plan
from rentbench.plugins.plugin_utils.protocol.messages import Deadlines
from rentbench.plugins.plugin_utils.protocol.traffic import PooledRequest
from rentbench.plugins.plugin_utils.records.record import Record
from rentbench.plugins.plugin_utils.records.run_folder import StoredRun
from rentbench.plugins.plugin_utils.records.timings import queue_growth
from rentbench.plugins.plugin_utils.records.trial import Trial, limits_of
from rentbench.plugins.plugin_utils.records.window import Window, meets
from rentbench.plugins.plugin_utils.scheduling import budget, next_step, orders, time_left
from rentbench.plugins.plugin_utils.search import sizes
from rentbench.plugins.plugin_utils.search.schedule import PlannedRun

from .project import ROOT
from .simulated_engine import Extras, SimulatedEngine, StepCosts

OVERHEAD_S = 2  # of each run: its warm-up, the client's start, and its record
CHUNKS = 200  # of the longest answer, which are quicker to read than one for each token
SETTLING_WAVES, STEADY_WAVES = 2, 2
NO_EXTRAS = Extras()
_METRICS = {"generation_tokens": "tokens", "requests": "finished"} | {n: n for n in ("running", "waiting", "kv_usage")}


def datacenter_cells(gpu, input_len, output_len=None, **settings):
    """The shipped datacenter study under --tune, on eight GPUs."""
    written = yaml.safe_load((ROOT / "studies/datacenter.yml").read_text())
    flags = TUNE | {"workload": {"input_len": input_len, "output_len": output_len or input_len}} | settings
    variables = {"gpu": gpu, "gpu_count": 8} | flags
    box = machine.from_inventory("box", {f"rentbench_{name}": value for name, value in variables.items()})
    return plan.plan(Study.model_validate(written), box, lambda model, _: catalogue.model_shape(model))


@dataclass(frozen=True)
class Outcome:
    """Of one engine."""

    window: Window | None
    seconds: float
    queue_growth: float = 0
    backlog: bool | None = None
    fills_at: int | None = None
    samples: dict | None = None


class NoiseFree:
    """What one job's engines do. They share the load evenly, so one is simulated. Results are kept."""

    def __init__(self, job, extras):
        self.job, self._costs, self._workload = job, StepCosts(job.fit), job.settings.workload
        self._extras = extras
        self._outcome, self.sustained = cache(self._outcome), cache(self.sustained)

    def _engine(self, concurrency, requests):
        fit, each = self.job.fit, kv_tokens(self.job) // self.job.layout.dp
        limits = each, fit.batch_limit, fit.options.step_tokens
        return SimulatedEngine(self._costs, *limits, concurrency, requests, self._extras)

    def each(self, count):
        return max(1, round(count / self.job.layout.engines))

    def outcome(self, run, speed=1):
        """Make one engine's part of a run. A faster engine at a rate is this one at a lower rate."""
        ramp, under_way = (count and self.each(count) for count in (run.ramp, run.under_way))
        rounding = _coarse if self.job.schedule.start == "mid-stream" else round
        count = ramp + rounding(self.each(run.num_prompts - run.ramp))
        part = PlannedRun("", self.each(run.concurrency), 0, count, ramp=ramp, under_way=under_way, cuts=run.cuts)
        if run.rate:
            times = {name: float(f"{speed * getattr(run, name):.2g}") for name in ("lead_s", "latency_s")}
            rate = float(f"{run.rate / speed / self.job.layout.engines:.3g}")
            part = replace(part, rate=rate, repeat=run.repeat, **times)
        return self._outcome(part)

    def _outcome(self, run):
        requests = [PooledRequest(self._workload.input_len, self._workload.output_len)] * run.num_prompts
        if run.ramp:
            engines = script.Engines(1, self.job.server.step_tokens)
            requests = script.write(run, requests, engines if self.job.schedule.start == "mid-stream" else None)
        engine = self._engine(run.concurrency, [(one.input_len, one.output_len, one.at_s) for one in requests]).run()
        found, growth = self._whole(engine), 0
        if run.ramp:
            every = 1 + max(one.output_len for one in requests) // CHUNKS
            timed = zip(engine.sent, engine.chunks(every), requests, strict=True)
            streams = [
                window.Stream(
                    place, sequence.sent_s, chunks, one.input_len, one.output_len, one.output_len + one.cut, one.cut > 0
                )
                for place, (sequence, chunks, one) in enumerate(timed)
            ]
            found = window.read(run, streams)
        if run.rate and found:
            growth = queue_growth(_timings(engine.sent), found.ramp_s, found.ramp_s + found.seconds, has_peak=True)
        seen = fullness.under_load(_samples(engine.moments), run, found)
        fills_at = fullness.fills_at(seen, self.job.fit.batch_limit) if run.ramp else None
        return Outcome(found, engine.moments[-1].t, growth, fullness.backlog(seen), fills_at, _series(engine.moments))

    def _whole(self, engine):
        last, ttfts = engine.moments[-1], [1000 * (one.first_token_s - one.sent_s) for one in engine.ended]
        latencies = {"mean_ttft_ms": fmean(ttfts), "p99_ttft_ms": quantiles(ttfts * 2, n=100, method="inclusive")[-1]}
        latencies["mean_e2el_ms"] = fmean(1000 * (one.ended_s - one.sent_s) for one in engine.ended)
        requests_s = last.finished / last.t
        rates = {"output_tok_s": last.tokens / last.t, "total_tok_s": requests_s * self._workload.sequence_len}
        return Window(ramp_s=0, seconds=last.t, requests_s=requests_s, latency_ms=latencies, **rates)

    def sustained(self, concurrency):
        """Output tokens a second over whole waves, once requests that arrive apart have settled.

        Neither a run's script nor its window has a part in this.
        """
        each, (input_len, output_len) = self.each(concurrency), (self._workload.input_len, self._workload.output_len)
        apart = ((input_len, math.ceil((n + 1) * output_len / each), 0) for n in range(each))
        engine = self._engine(each, itertools.chain(apart, itertools.repeat((input_len, output_len, 0))))

        def after(waves):
            return engine.run(lambda moment: moment.finished >= waves * each).moments[-1]

        start, end = after(SETTLING_WAVES), after(SETTLING_WAVES + STEADY_WAVES)
        return self.job.layout.engines * (end.tokens - start.tokens) / (end.t - start.t)


def _coarse(count):
    """Round to a few sizes, so that runs that differ only by noise are simulated once."""
    return round(1.15 ** round(math.log(count, 1.15)))


def _timings(sent):
    times = [(one.sent_s, 0, one.first_token_s - one.sent_s, one.ended_s - one.sent_s) for one in sent]
    columns = ([1000 * seconds for seconds in column] for column in zip(*times, strict=True))
    return dict(zip(("start_ms", "held_ms", "ttft_ms", "e2el_ms"), columns, strict=True))


def _each_second(moments):
    """The engine's gauges are those of the step that has just ended."""
    return [moments[bisect(moments, t, key=lambda one: one.t) - 1] for t in range(math.ceil(moments[-1].t) + 1)]


def _samples(moments):
    return [
        Sample(one.t, [{metric: getattr(one, name) for metric, name in _METRICS.items()}])
        for one in _each_second(moments)
    ]


def _series(moments):
    """The parts of samples.json that show what limited an engine."""
    seen = list(dict.fromkeys(_each_second(moments)))
    replica = {metric: [getattr(one, name) for one in seen] for metric, name in _METRICS.items()}
    replica["api_server_cpu_s"] = [one.api_server_s for one in seen]
    busy = [0, *(100 * (b.gpu_s - a.gpu_s) / (b.t - a.t) for a, b in itertools.pairwise(seen))]
    return {"t": [one.t for one in seen], "replicas": [replica], "gpus": [{"utilization": busy}]}


def kv_tokens(job):
    """The planner does not say what speculation does to the cache, so it is taken to do nothing."""
    return job.fit.kv_tokens or kv_tokens(job.base)


_NOISE_FREE = {}


def noise_free(job, extras=NO_EXTRAS):
    key = job.setup.cell_key, job.schedule.start, job.layout, kv_tokens(job), job.fit.batch_limit, extras
    return _NOISE_FREE.get(key) or _NOISE_FREE.setdefault(key, NoiseFree(job, extras))


@dataclass
class SimulatedHost:
    """A `loop.Bench` that keeps a clock. Each run has its own noise, which a longer window does not lessen."""

    seed: object = 0
    noise: float = 0.03
    plan_error: float = 0.05  # how far a layout's true speed is from the plan's, as a standard deviation
    crashes_above: float = math.inf
    budget_s: float = math.inf
    starts: str = "likely"  # or as slow as the plan allows for: high
    trials: list = field(default_factory=list)
    started: list = field(default_factory=list)  # the jobs, each time that one was loaded
    measuring_s: float = 0
    starting_s: float = 0

    def __post_init__(self):
        self._chance = random.Random(f"noise {self.seed}")

    def tune(self, cell):
        """One invocation's steps for a cell, as the controller hands them out."""
        tried = {}
        while step := next(next_step.steps(cell, self.trials, tried), None):
            spent = self.measuring_s + self.starting_s
            experience = time_left.experience_of([cell], self.trials)
            if step.job.setting:
                allowed = budget.for_setting(self.budget_s - spent, step, 0, self.trials, experience)
            else:
                allowed = budget.for_step(self.budget_s - spent, step, [], self.trials, experience)
            tried[step.id] = None if allowed else budget.REFUSED
            if not allowed:
                continue
            self._deadlines = [spent + seconds for seconds in allowed]
            self.load(step.job, again=self.started[-1:] != [step.job])
            self._order = orders.measuring(step, [], self.trials, "").bench
            loop.measure_all(self._order, self._order.earlier, self)
        return self

    def load(self, job, again=True):
        self.job, self._engines = job, noise_free(job, self.extras(job))
        if again:
            self.start_engines()

    def extras(self, job):
        return NO_EXTRAS

    def limits(self, trial, outcome):
        """This host shows nothing of what limited a run, so it searches only layouts."""
        return {}

    def true_speed(self, job):
        return random.Random(f"{self.seed} {job.setup.cell_key} {job.layout}").lognormvariate(0, self.plan_error)

    def sustained(self, job, concurrency):
        return self.true_speed(job) * noise_free(job, self.extras(job)).sustained(concurrency)

    def answer(self, cell):
        """The job and the run that the report would rank."""
        runs = ((job, trial) for job in cell.jobs for trial in job.schedule.own(self.trials))
        ranked = [(job, trial) for job, trial in runs if trial.valid and not trial.is_search]
        met = [(job, trial) for job, trial in ranked if trial.lasts and meets(trial.latencies, job.schedule.objective)]
        return max(met or ranked, key=lambda pair: pair[1].tok_s)

    def longer(self, rate, arrivals=0):
        """One engine's part of a run at a rate, with a window five times as long as a ranked one, and no noise."""
        run = PlannedRun("", self.job.schedule.most_open, arrivals, rate=rate)
        run = sizes.sized(run, self.job.schedule, self.trials, self.capacity())
        return self._engines.outcome(replace(run, num_prompts=run.ramp + 5 * (run.num_prompts - run.ramp)))

    def capacity(self):
        return fullness.capacity(self._order, kv_tokens(self.job), self.job.layout.replicas)

    def run(self, run, keep):
        speed, engines = self.true_speed(self.job) * self._chance.gauss(1, self.noise), self.job.layout.engines
        outcome, crashed = self._engines.outcome(run, speed), not run.rate and run.concurrency > self.crashes_above
        self.measuring_s += OVERHEAD_S + outcome.seconds / speed
        load = 0 if run.rate else run.concurrency
        trial = Trial("", run.key, load, run.repeat, rate=run.rate, is_search=run.is_search, crashed=crashed)
        trial = replace(trial, machine=self.job.machine.identity, faults=("run-failed" if crashed else "no-window",))
        trial = replace(
            trial, stop=run.stop, objective=self.job.schedule.objective, is_scored=bool(self._order.passages)
        )
        if (found := outcome.window) and not crashed:
            trial = replace(
                trial,
                faults=(),
                tok_s=engines * speed * found.output_tok_s,
                requests_s=engines * speed * found.requests_s,
                ramp_s=found.ramp_s / speed,
                latency_s=(found.latency_s or 0) / speed,
                latencies={name: ms / speed for name, ms in found.latency_ms.items()},
                lasts=not (run.rate and (outcome.queue_growth or run.rate > (run.peak_requests_s or math.inf))),
                backlog=None if run.rate else outcome.backlog,
                fills_at=None if run.rate else outcome.fills_at and engines * outcome.fills_at,
                **self.limits(trial, outcome),
            )
        if keep(trial):
            trial = replace(trial, name=str(len(self.trials)))
            self.trials.append(trial)
        return trial, "out of memory" if crashed else None

    def stop_engines(self):
        pass

    def start_engines(self):
        self.started.append(self.job)
        self.starting_s += self.start_s()
        return True

    def start_s(self):
        return getattr(estimate.starting(self.job), self.starts)

    def deadlines(self):
        """The budget is in virtual seconds, and the loop compares deadlines with the real clock."""
        now = loop.time.time() - self.measuring_s - self.starting_s
        return Deadlines(*(now + seconds for seconds in self._deadlines)) if self.budget_s < math.inf else None

    def say(self, progress):
        pass


@dataclass
class HostWithLimits(SimulatedHost):
    """Its engines obey the flags that --tune may add, and the real checks read their samples."""

    token_s: float = 0  # that one API server needs to send one token
    cores: int = 64  # that are idle
    acceptance: float = 0.7

    def extras(self, job):
        def number(flag):
            return int(job.server.args.get(flag, ["1"])[0])

        (speculation,) = job.server.args.get("--speculative-config", ["{}"])
        servers = min(number("--api-server-count"), 1 + self.cores // job.layout.replicas)
        drafts = json.loads(speculation).get("num_speculative_tokens", 0)
        return Extras(self.token_s / servers / number("--stream-interval"), drafts, self.acceptance if drafts else 0)

    def limits(self, trial, outcome):
        job = self.job
        record = Record(
            **dict(job.setup),
            key=trial.key,
            origin="measured",
            concurrency=self._engines.each(trial.concurrency) if trial.concurrency else None,
            num_prompts=None,
            provenance={"batch_limit": job.fit.batch_limit, "kv_cache_tokens": kv_tokens(job) // job.layout.dp},
            evidence={"window": outcome.window},
        )
        host = {"cores": self.cores, "host_cpu": [0] * len(outcome.samples["t"])}
        return limits_of(StoredRun(record, None, outcome.samples | host))
