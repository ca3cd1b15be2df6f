"""The search of a cell's layouts that load probes steer: which to start, in what order, and which get a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import geometric_mean

from ..records.trial import Trial
from ..search import tuning
from ..search.probe_curve import Sustained
from ..search.tuning import Goal, Search, Tuning
from . import estimate
from .job import Job

MAY_BEAT_ESTIMATE, MAY_MISS_ESTIMATE = estimate.SPREAD
# With expert parallelism or without, CloudRift's runs of one layout differed by up to 11%.
MAY_BEAT_SAME_SPLIT = 1.15


def is_probed(jobs: Sequence[Job], trials: Sequence[Trial]) -> bool:
    return all(tuning.is_possible(job.schedule, trials) for job in jobs)


def probing_order(jobs: Sequence[Job]) -> list[Job]:
    """Put a cell's layouts in the order in which to probe them.

    The expected winner follows the layouts that might beat it, so that it is still loaded when it turns out to have
    won. The others come last, when the probes have most likely ruled them out.
    """
    expected_best, *others = jobs
    close = [job for job in others if is_close(job, jobs)]
    distant = [job for job in others if not is_close(job, jobs)]
    return [*close, expected_best, *distant]


def is_close(job: Job, jobs: Sequence[Job]) -> bool:
    """Return whether the plan alone cannot rule a layout out. With an objective, throughput rules out none."""
    return bool(job.schedule.objective) or MAY_BEAT_ESTIMATE * job.load.tok_s >= jobs[0].load.cautious_tok_s


@dataclass(frozen=True)
class LayoutSearch:
    jobs: Sequence[Job]  # the one that is expected to win comes first
    trials: Sequence[Trial]
    may_begin: Callable[[Job, Tuning], bool] = lambda job, asked: True
    loaded: Job | None = None

    def steps(self) -> Iterator[tuple[Job, Tuning]]:
        """Yield what is left, as far as the probes so far tell. Only the first step is certain."""
        if len(self.jobs) > 1:
            unsettled = (job for job in self._order if not (self.cannot_win(job) or self._is_probed_enough(job)))
            probing = ((job, Tuning((), self._leader_before(job))) for job in unsettled)
            yield from (step for step in probing if self._is_open(*step))
        if len(self.jobs) == 1 or not self._contenders("peak"):
            whole = ((job, Tuning(tuning.goals(job.schedule))) for job in self.jobs if not self._has_only_failed(job))
            yield from (step for step in whole if self._is_open(*step))
            return
        for goal in tuning.goals(self.jobs[0].schedule):
            finalists = sorted(self._finalists(goal), key=lambda job: job is not self.loaded)
            asked = Tuning((goal,))
            yield from ((job, asked) for job in finalists if self._is_open(job, asked))

    def cannot_win(self, job: Job) -> bool:
        """Return whether a layout that has not been started is behind the leader even at its best."""
        leader = self._leader_before(job)
        if leader is None or job is self.jobs[0] or self._searches[job.id].points:
            return False
        probed = self._with_best(self._before(job), "peak")
        plain = replace(job.layout, expert_parallel=False)
        for other, best in probed:
            if replace(other.layout, expert_parallel=False) == plain:
                return MAY_BEAT_SAME_SPLIT * best.rate < leader.rate
        level = geometric_mean(best.rate / other.load.tok_s for other, best in probed)
        # Probes that fall far short of the plan do not show that the other layouts will too.
        return MAY_BEAT_ESTIMATE * max(level, MAY_MISS_ESTIMATE) * job.load.tok_s < leader.rate

    @cached_property
    def _order(self) -> list[Job]:
        return probing_order(self.jobs)

    @cached_property
    def _searches(self) -> dict[str, Search]:
        return {job.id: Search(job.schedule_here, job.settings.workload, self.trials) for job in self.jobs}

    def _is_probed_enough(self, job: Job) -> bool:
        """Return whether a layout needs no further probe.

        Once a cell has its run, a later change in the leader's figure is no reason to start a layout again. An
        objective may be new, and its search has no leader.
        """
        has_run = any(one.is_confirmed("peak") for one in self._searches.values())
        return has_run and bool(self._searches[job.id].points) and not job.schedule.objective

    def _has_only_failed(self, job: Job) -> bool:
        """Return whether it is one of several layouts, and its probes so far are all invalid."""
        probes = tuning.probes_of(job.schedule, self.trials)
        return len(self.jobs) > 1 and bool(probes) and not any(probe.valid for probe in probes)

    def _is_open(self, job: Job, asked: Tuning) -> bool:
        return self.may_begin(job, asked) and self._searches[job.id].next(asked) is not None

    def _before(self, job: Job) -> list[Job]:
        return self._order[: [other.id for other in self._order].index(job.id)]

    def _leader_before(self, job: Job) -> Sustained | None:
        earlier = {other.id for other in self._before(job) if not job.schedule.objective}
        return next((best for other, best in self._contenders("peak") if other.id in earlier), None)

    def _with_best(self, jobs: Iterable[Job], goal: Goal) -> list[tuple[Job, Sustained]]:
        """Pair each layout with its best reading for a goal, and leave out those that have none."""
        readings = ((job, self._searches[job.id].best(goal)) for job in jobs)
        return [(job, best) for job, best in readings if best]

    def _contenders(self, goal: Goal) -> list[tuple[Job, Sustained]]:
        """Return the layouts that have a valid run for the goal or can still get one, the best first."""
        if goal not in self._ranked:
            searches, asked = self._searches, Tuning((goal,))
            able = (job for job in self.jobs if searches[job.id].is_confirmed(goal) or self._is_open(job, asked))
            self._ranked[goal] = sorted(self._with_best(able, goal), key=lambda contender: -contender[1].rate)
        return self._ranked[goal]

    @cached_property
    def _ranked(self) -> dict[Goal, list[tuple[Job, Sustained]]]:
        return {}

    def _finalists(self, goal: Goal) -> list[Job]:
        """Return the best layout, and a runner-up that is too close to call."""
        contenders = self._contenders(goal)
        if not contenders:  # none is expected to meet the objective, which a run must show
            return [job for job, _ in self._contenders("peak")[:1]]
        return [job for job, best in contenders[:2] if best.is_level_with(contenders[0][1])]
