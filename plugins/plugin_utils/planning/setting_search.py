"""The settings that are tried on a cell's best layout. Each is tried once, on top of those that have gained."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from ..grouping import group
from ..records.trial import Trial
from ..records.tried import SETTINGS
from ..search import limit
from ..search.noise import Estimate
from ..search.search import Search
from . import setting_choice
from .job import Job


@dataclass(frozen=True)
class SettingSearch:
    layouts: Sequence[Job]
    trials: Sequence[Trial]

    @cached_property
    def jobs(self) -> list[Job]:
        """Those that the runs so far point to, in order. Only the first that is left is certain."""
        if not setting_choice.is_tuned(self.layouts[0]):
            return []
        ranked = [job for job in self.layouts if job.schedule.ranked(self.trials)]
        if not ranked:
            return []
        best, found = max(ranked, key=self._merit), list[Job]()
        for setting in SETTINGS:
            if setting == "n-gram" and any(job.setting == "draft-layers" and self._has_run(job) for job in found):
                continue
            if setting_choice.is_possible(setting, best) and setting_choice.is_pointed_to(setting, best, self.trials):
                found.append(best.with_setting(setting))
                best = found[-1] if self._gains(found[-1], best) else best
        return found

    def left(self) -> list[Job]:
        """Return the jobs that have runs left. One that a later job has overtaken, after a failure, is given up."""
        begun = max((place for place, job in enumerate(self.jobs) if self._has_run(job)), default=0)
        return [job for job in self.jobs[begun:] if Search(job.schedule_here, self.trials).next()]

    def _has_run(self, job: Job) -> bool:
        return any(trial.valid for trial in job.schedule.own(self.trials))

    def _served(self, job: Job) -> Estimate | None:
        """Return the best throughput of its ranked runs within the objective."""
        met = (run for run in job.schedule.ranked(self.trials) if limit.is_met(run, job.schedule.objective))
        points = group(met, lambda run: run.load).values()
        means = (Estimate(fmean(run.tok_s for run in runs), len(runs)) for runs in points)
        return max(means, key=lambda mean: mean.value, default=None)

    def _merit(self, job: Job) -> tuple[float, float]:
        served = self._served(job)
        return served.value if served else 0, max(run.tok_s for run in job.schedule.ranked(self.trials))

    def _gains(self, job: Job, base: Job) -> bool:
        """A setting stays for the later ones only on clear evidence, since they are recommended together with it."""
        own, theirs = self._served(job), self._served(base)
        if not (own and theirs):
            return bool(own)
        is_past_step = not job.schedule.objective or own.value > limit.GAP * theirs.value
        return is_past_step and own.is_clearly_above(theirs)
