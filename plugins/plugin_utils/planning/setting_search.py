"""The settings that are tried on a cell's best layout. Each is tried once, on top of those that have gained."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from ..grouping import group
from ..records.trial import Trial
from ..records.tried import CHANGES_ANSWERS, SETTINGS
from ..search import limit
from ..search.gain import is_gain
from ..search.noise import Estimate
from ..search.search import Search
from . import setting_choice
from .job import Job

CUT_SHORT = "Not tried, since the budget cut short the search without it. Run again to resume."
UNSCORED = "Not tried, since its layout has no perplexity to compare it with. Use --tune in a new results folder."


@dataclass(frozen=True)
class SettingSearch:
    layouts: Sequence[Job]
    trials: Sequence[Trial]

    @property
    def jobs(self) -> list[Job]:
        """Those that the runs so far point to, in order. Only the first that is left is certain."""
        return [job for job, obstacle in self._pointed_to if not obstacle]

    @property
    def withheld(self) -> list[tuple[Job, str]]:
        """Those that could not be recommended whatever they gained, each with the reason."""
        return [(job, obstacle) for job, obstacle in self._pointed_to if obstacle]

    @cached_property
    def _pointed_to(self) -> list[tuple[Job, str | None]]:
        if not setting_choice.is_tuned(self.layouts[0]):
            return []
        ranked = [job for job in self.layouts if job.schedule.ranked(self.trials)]
        if not ranked:
            return []
        best = root = max(ranked, key=self._merit)
        found = list[tuple[Job, str | None]]()
        for setting in SETTINGS:
            if setting == "n-gram" and any(job.setting == "draft-layers" and self._has_run(job) for job, _ in found):
                continue
            if setting_choice.is_possible(setting, best) and setting_choice.is_pointed_to(setting, best, self.trials):
                job = best.with_setting(setting)
                obstacle = self._obstacle(job, best, root)
                found.append((job, obstacle))
                best = job if not obstacle and self._gains(job, best) else best
        return found

    def left(self) -> list[Job]:
        """Return the jobs that have runs left. One that a later job has overtaken, after a failure, is given up."""
        begun = max((place for place, job in enumerate(self.jobs) if self._has_run(job)), default=0)
        return [job for job in self.jobs[begun:] if Search(job.schedule_here, self.trials).next()]

    def _has_run(self, job: Job) -> bool:
        return any(trial.valid for trial in job.schedule.own(self.trials))

    def _obstacle(self, job: Job, base: Job, root: Job) -> str | None:
        fastest = max(self._best_runs(base) or base.schedule.ranked(self.trials), key=lambda run: run.tok_s)
        if fastest.stop == "budget" and Search(base.schedule_here, self.trials).next():
            return CUT_SHORT
        is_scored = any(trial.is_scored for trial in root.schedule.own(self.trials))
        return UNSCORED if job.setting == CHANGES_ANSWERS and not is_scored else None

    def _best_runs(self, job: Job) -> list[Trial]:
        """Return its ranked runs at the load with the best throughput within the objective."""
        met = (run for run in job.schedule.ranked(self.trials) if limit.is_met(run, job.schedule.objective))
        return max(group(met, lambda run: run.load).values(), key=lambda runs: _served(runs).value, default=[])

    def _merit(self, job: Job) -> tuple[float, float]:
        runs = self._best_runs(job)
        return _served(runs).value if runs else 0, max(run.tok_s for run in job.schedule.ranked(self.trials))

    def _gains(self, job: Job, base: Job) -> bool:
        """A setting stays for the later ones only on clear evidence, since they are recommended together with it."""
        own, theirs, objective = self._best_runs(job), self._best_runs(base), job.schedule.objective
        if not own:
            return False
        if not theirs:
            has_had_its_chance = any(run.objective == objective for run in base.schedule.own(self.trials))
            return has_had_its_chance or _served(own).value >= self._merit(base)[1]
        machines_differ = {run.machine for run in own} != {run.machine for run in theirs}
        return is_gain(_served(own), _served(theirs), has_objective=bool(objective), machines_differ=machines_differ)


def _served(runs: Sequence[Trial]) -> Estimate:
    return Estimate(fmean(run.tok_s for run in runs), len(runs))
