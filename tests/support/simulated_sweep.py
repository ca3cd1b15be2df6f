"""The real search and measuring loop, on simulated engines in virtual time. No figure from here is a measurement."""

import itertools
import math
import random
from bisect import bisect
from dataclasses import dataclass, field, replace
from functools import cache, partial
from statistics import fmean, quantiles

import yaml

from rentbench.plugins.agent.measuring import loop
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.study import Study
from rentbench.plugins.plugin_utils.planning import estimate, machine, plan
from rentbench.plugins.plugin_utils.protocol.messages import Deadlines
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.scheduling import budget, next_step, orders, time_left
from rentbench.plugins.plugin_utils.search import load_probe
from rentbench.plugins.plugin_utils.search.load_probe import Counted, Window
from rentbench.plugins.plugin_utils.search.tuning import Capacity

from .project import ROOT
from .simulated_engine import SimulatedEngine, StepCosts

OVERHEAD_S = 2  # of each probe and run: its warm-up, the client's start, and its record
SETTLING_WAVES, STEADY_WAVES = 2, 2


def datacenter_cells(gpu, length, **settings):
    """The shipped datacenter study under --tune, on eight GPUs."""
    written = yaml.safe_load((ROOT / "studies/datacenter.yml").read_text())
    tuned = {"layout": "search", "concurrency": "auto", "workload": {"input_len": length, "output_len": length}}
    box = machine.from_inventory("box", {"rentbench_gpu": gpu, "rentbench_gpu_count": 8})
    study = Study.model_validate(written | tuned | settings)
    return plan.plan(study, box, lambda model, _: catalogue.model_shape(model))


class NoiseFree:
    """What one job's engines do. They share the load evenly, so one is simulated. Results are kept."""

    def __init__(self, job):
        self.job, self._costs, self._workload = job, StepCosts(job.fit), job.settings.workload
        self.whole_run, self.probe, self.sustained = map(cache, (self._whole_run, self._probe, self._sustained))

    def _engine(self, concurrency, requests):
        fit, each = self.job.fit, self.each(concurrency)
        kv_tokens = fit.kv_tokens // self.job.layout.dp
        return SimulatedEngine(self._costs, kv_tokens, fit.batch_limit, fit.options.step_tokens, each, requests(each))

    def each(self, concurrency):
        return max(1, round(concurrency / self.job.layout.engines))

    def _ordinary(self, count=None):
        pair = self._workload.input_len, self._workload.output_len
        return itertools.islice(itertools.repeat(pair), count)

    def _whole_run(self, concurrency, waves):
        """Output tokens a second, latencies, and whether a queue stood between the first ending and the last send."""
        engine = self._engine(concurrency, lambda each: self._ordinary(each * waves)).run()
        last, drain = engine.moments[-1], (waves - 1) * engine.concurrency
        steady = [(b.t - a.t, a.waiting) for a, b in itertools.pairwise(engine.moments) if 0 < a.finished < drain]
        backlog = sum(s for s, waiting in steady if waiting) > 0.9 * sum(s for s, _ in steady)
        times = {
            "ttft": [one.first_token_s - one.sent_s for one in engine.ended],
            "tpot": [(one.ended_s - one.first_token_s) / (self._workload.output_len - 1) for one in engine.ended],
        }
        latencies = {f"mean_{name}_ms": 1000 * fmean(values) for name, values in times.items()}
        latencies |= {f"p99_{n}_ms": 1000 * quantiles(v, n=100, method="inclusive")[-1] for n, v in times.items()}
        return self.job.layout.engines * last.tokens / last.t, latencies, backlog

    def _probe(self, concurrency):
        return self._engine(concurrency, partial(load_probe.requests, workload=self._workload))

    def counted(self, concurrency, t):
        """What the metrics say `t` seconds into a probe."""
        moments = self.probe(concurrency).run(lambda moment: moment.t > t).moments
        place, engines = bisect(moments, t, key=lambda moment: moment.t), self.job.layout.engines
        before, after = moments[place - 1 : place + 1]
        tokens = before.tokens + (after.tokens - before.tokens) * (t - before.t) / (after.t - before.t)
        share = concurrency / self.each(concurrency)
        counts = engines * tokens, math.ceil(share * before.begun), share * before.finished, share * before.running
        return Counted(t, *counts, before.waiting > 0, before.kv_usage)

    def _sustained(self, concurrency):
        """Output tokens a second over whole waves, once requests that arrive apart have settled."""

        def apart(each):
            outputs = (math.ceil((n + 1) * self._workload.output_len / each) for n in range(each))
            return itertools.chain(((self._workload.input_len, output) for output in outputs), self._ordinary())

        engine = self._engine(concurrency, apart)

        def after(waves):
            return engine.run(lambda moment: moment.finished >= waves * engine.concurrency).moments[-1]

        start, end = after(SETTLING_WAVES), after(SETTLING_WAVES + STEADY_WAVES)
        return self.job.layout.engines * (end.tokens - start.tokens) / (end.t - start.t)


_NOISE_FREE = {}


def noise_free(job):
    key = job.setup.cell_key, job.layout, job.fit.kv_tokens, job.fit.batch_limit
    return _NOISE_FREE.get(key) or _NOISE_FREE.setdefault(key, NoiseFree(job))


@dataclass
class SimulatedHost:
    """A `loop.Bench` that keeps a clock. Each probe, each of its intervals and each run has its own noise."""

    seed: object = 0
    noise: float = 0.03
    plan_error: float = 0.05  # how far a layout's true speed is from the plan's, as a standard deviation
    crashes_above: float = math.inf
    budget_s: float = math.inf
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
            allowed = budget.for_step(self.budget_s - spent, step, [], self.trials, experience)
            tried[step.id] = None if allowed else budget.REFUSED
            if not allowed:
                continue
            self._deadlines = [spent + seconds for seconds in allowed]
            self.load(step.job, again=self.started[-1:] != [step.job])
            bench = orders.measuring(step, [], self.trials, "").bench
            loop.measure_all(bench, bench.earlier, self)
        return self

    def load(self, job, again=True):
        self.job, self._engines = job, noise_free(job)
        if again:
            self.start_engines()

    def true_speed(self, job):
        return random.Random(f"{self.seed} {job.setup.cell_key} {job.layout}").lognormvariate(0, self.plan_error)

    def sustained(self, job, concurrency):
        return self.true_speed(job) * noise_free(job).sustained(concurrency)

    def answer(self, cell):
        """The job and the run that the report would rank."""
        runs = ((job, trial) for job in cell.jobs for trial in job.schedule.own(self.trials))
        latest = {(job.id, trial.concurrency): (job, trial) for job, trial in runs if trial.valid}
        return max(latest.values(), key=lambda pair: pair[1].rate)

    def _speed(self):
        return self.true_speed(self.job) * self._chance.gauss(1, self.noise)

    def _keep(self, step, seconds, **found):
        crashed = step.concurrency > self.crashes_above
        found = {"rate": 0, "prompts_per_s": 0} | ({"faults": ("run-failed",), "crashed": True} if crashed else found)
        name, repeat = str(len(self.trials)), getattr(step, "repeat", 0)
        self.trials.append(Trial(name, step.key, step.concurrency, repeat, machine=self.job.machine.identity, **found))
        self.measuring_s += OVERHEAD_S + seconds
        return self.trials[-1], "out of memory" if crashed else None

    def capacity(self):
        job = self.job
        return Capacity.of(job.fit.kv_tokens, job.settings.workload, job.server.batch_limit, job.layout.replicas)

    def run(self, run):
        rate, latencies, backlog = self._engines.whole_run(run.concurrency, run.num_prompts // run.concurrency)
        speed, tokens = self._speed(), self.job.settings.workload.output_len
        found = {"rate": speed * rate, "prompts_per_s": speed * rate / tokens, "backlog": backlog}
        found["latencies"] = {name: ms / speed for name, ms in latencies.items()}
        return self._keep(run, run.num_prompts * tokens / found["rate"], **found)

    def probe(self, probe):
        job, speed, counts, reading = self.job, self._speed(), [], None
        window = Window(probe, job.settings.workload, job.layout.replicas, job.server.batch_limit)
        worked_s = 0
        while reading is None:
            t = len(counts) * probe.interval_s
            counts.append(replace(self._engines.counted(probe.concurrency, worked_s), t=t))
            worked_s += probe.interval_s * speed * self._chance.gauss(1, self.noise)
            reading = (counts[-1].begun >= probe.concurrency and window.reading(counts)) or None
        return self._keep(probe, t, reading=reading, prompts_per_s=reading.rate / job.settings.workload.output_len)

    def pace(self, run):
        trial, _ = self.run(replace(run, num_prompts=run.concurrency))
        self.trials.remove(trial)
        return trial.prompts_per_s

    def stop_engines(self):
        pass

    def start_engines(self):
        self.started.append(self.job)
        self.starting_s += self.start_s()
        return True

    def start_s(self):
        return estimate.starting(self.job).likely

    def deadlines(self):
        """The budget is in virtual seconds, and the loop compares deadlines with the real clock."""
        now = loop.time.time() - self.measuring_s - self.starting_s
        return Deadlines(*(now + seconds for seconds in self._deadlines)) if self.budget_s < math.inf else None

    def say(self, progress):
        pass
