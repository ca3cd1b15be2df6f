"""The search of a cell's layouts: which to start, in what order, and which one is ranked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import geometric_mean

from ..records.trial import Trial
from ..search import limit, peak
from ..search.noise import Estimate
from ..search.search import Search, Stage
from . import estimate
from .job import Job

MAY_BEAT_ESTIMATE, MAY_MISS_ESTIMATE = estimate.SPREAD
MAY_BEAT_LEVEL, _ = estimate.SPREAD_FOR_MODEL
# With expert parallelism or without, CloudRift's runs of one layout differed by up to 11%.
MAY_BEAT_SAME_SPLIT = 1.15


def is_close(job: Job, jobs: Sequence[Job]) -> bool:
    """Return whether the plan alone cannot rule a layout out. With an objective, throughput rules out none."""
    return bool(job.schedule.objective) or MAY_BEAT_ESTIMATE * job.load.tok_s >= jobs[0].load.cautious_tok_s


@dataclass(frozen=True)
class LayoutSearch:
    jobs: Sequence[Job]  # the one that is expected to win comes first
    trials: Sequence[Trial]
    may_begin: Callable[[Job, Stage], bool] = lambda job, stage: True

    def steps(self) -> Iterator[tuple[Job, Stage]]:
        """Yield what is left, as far as the runs so far tell. Only the first step is certain."""
        if not self._compares:
            wanted = ((job, Stage(leader=self._leader_before(job))) for job in self.jobs)
            yield from (step for step in wanted if self._is_open(*step))
            return
        by_merit = sorted(self.jobs, key=self._merit, reverse=True)
        comparing = Stage(ranks=False, delays_answer=self._awaits_ranking(by_merit[0]))
        unsettled = (job for job in self._order if not (self.cannot_win(job) or self._is_settled(job)))
        wanted = ((job, replace(comparing, leader=self._leader_before(job))) for job in unsettled)
        yield from (step for step in wanted if self._is_open(*step))
        # The runner-up stands in for a winner that cannot be ranked.
        for job in by_merit:
            if self._is_open(job, Stage()) and not self._has_only_failed(job):
                yield job, Stage()
                return
            if job.schedule.ranked(self.trials):
                return

    def cannot_win(self, job: Job) -> bool:
        """Return whether a layout that has not been started is behind the leader even at its best."""
        if not self._compares or job is self.jobs[0] or job.schedule.objective or self._points(job):
            return False
        peaks = [(one, peak.best(self._points(one)).tok_s.value) for one in self._before(job) if self._points(one)]
        if not peaks:
            return False
        leader, plain = max(tok_s for _, tok_s in peaks), replace(job.layout, expert_parallel=False)
        for other, tok_s in peaks:
            if replace(other.layout, expert_parallel=False) == plain:
                return MAY_BEAT_SAME_SPLIT * tok_s < leader
        level = geometric_mean(tok_s / other.load.tok_s for other, tok_s in peaks)
        # Runs that fall far short of the plan do not show that the other layouts will too.
        return MAY_BEAT_LEVEL * max(level, MAY_MISS_ESTIMATE) * job.load.tok_s < leader

    @property
    def _compares(self) -> bool:
        """Whether search runs choose among the layouts. Loads that a study lists are measured in each."""
        return len(self.jobs) > 1 and self.jobs[0].schedule.is_search

    @cached_property
    def _order(self) -> Sequence[Job]:
        """The expected winner follows the layouts that might beat it, so that it is still loaded once it has won.

        The others come last, when they have most likely been ruled out. At rates each layout only has to beat those
        before it, so there the expected winner is first.
        """
        if not self._compares or self.jobs[0].schedule.rate:
            return self.jobs
        expected_best, *others = self.jobs
        close = [job for job in others if is_close(job, self.jobs)]
        return [*close, expected_best, *(job for job in others if not is_close(job, self.jobs))]

    @cached_property
    def _searches(self) -> dict[str, Search]:
        return {job.id: Search(job.schedule_here, self.trials) for job in self.jobs}

    def _merit(self, job: Job) -> tuple[float, float]:
        """Where no layout meets the objective, the fastest shows by how much."""
        standing = self._searches[job.id].standing
        return standing.value if standing else 0, max((one.tok_s.value for one in self._points(job)), default=0)

    def _awaits_ranking(self, job: Job) -> bool:
        return bool(self._points(job)) and not job.schedule.ranked(self.trials) and self._is_open(job, Stage())

    def _is_settled(self, job: Job) -> bool:
        """Once a cell is ranked, a change in the leader's figure is no reason to start a layout again."""
        return self._is_ranked and bool(self._points(job))

    @cached_property
    def _is_ranked(self) -> bool:
        ranked = (run for job in self.jobs for run in job.schedule.ranked(self.trials))
        return any(limit.is_met(run, self.jobs[0].schedule.objective) for run in ranked)

    def _has_only_failed(self, job: Job) -> bool:
        tried = self._searches[job.id].trials
        return bool(tried) and not any(trial.valid for trial in tried)

    def _points(self, job: Job) -> list[peak.Point]:
        return self._searches[job.id].points

    def _is_open(self, job: Job, stage: Stage) -> bool:
        return self.may_begin(job, stage) and replace(self._searches[job.id], stage=stage).next() is not None

    def _before(self, job: Job) -> Sequence[Job]:
        return self._order[: [other.id for other in self._order].index(job.id)]

    def _leader_before(self, job: Job) -> Estimate | None:
        standings = (self._searches[other.id].standing for other in self._before(job))
        return max(filter(None, standings), key=lambda standing: standing.value, default=None)
