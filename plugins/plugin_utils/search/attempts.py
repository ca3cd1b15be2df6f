"""What invalid runs mean for the next one: which are made again, and which loads they rule out."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..records.trial import Trial
from .schedule import Schedule

# Once a concurrency has overloaded the engines, a search starts again from one share of it and stays under another.
RETREAT_SHARE, SAFE_SHARE = 0.25, 0.75
MAX_RESTARTS = 3  # after crashes. A search leaves the last one for its ranked run.
MAX_UNEXPLAINED = 2  # faults that a lower load would not prevent, after which a search ends


@dataclass(frozen=True)
class Attempts:
    schedule: Schedule
    trials: Sequence[Trial]  # all of the schedule's
    just_made: Sequence[Trial]  # of those, the ones since the engines were first started for this job

    def is_open(self, key: str) -> bool:
        """Return whether a run is still to be made. One that has just failed waits for the next command.

        A search has no answer without it, so there it is made again at once, unless its load was the cause.
        """
        if any(trial.valid for trial in self.trials if trial.key == key):
            return False
        if any(trial.overloaded or not self.schedule.is_search for trial in self.just_made if trial.key == key):
            return False
        return sum(trial.key == key for trial in self._failed_here) < self.schedule.max_attempts

    @property
    def are_spent(self) -> bool:
        """Whether this command gives the layout up."""
        unexplained = sum(not (trial.valid or trial.overloaded) for trial in self.just_made)
        return self.crashes > MAX_RESTARTS or (self.schedule.is_search and unexplained >= MAX_UNEXPLAINED)

    @property
    def crashes(self) -> int:
        return sum(trial.crashed for trial in self.just_made)

    @property
    def may_search(self) -> bool:
        """Whether the search runs have attempts left on this machine. They share them, since their loads can vary."""
        return sum(one.is_search and not one.overloaded for one in self._failed_here) < self.schedule.max_attempts

    @cached_property
    def overload(self) -> Trial | None:
        """The attempt at the lowest concurrency that was too much. A ranked run can fail where a short one did not."""
        found = []
        for is_search in (True, False):
            alike = [trial for trial in self.trials if trial.is_search == is_search and not trial.rate]
            found += _beyond_valid(alike, (one for one in alike if one.overloaded and one in self._failed_here))
        return min(found, key=lambda trial: trial.concurrency, default=None)

    @property
    def too_much(self) -> float:
        """The concurrency from which nothing is chosen. After two ranked runs have failed, a small step is no help."""
        if self.overload is None:
            return math.inf
        failed = {trial.concurrency for trial in self._failed_here if trial.overloaded and not trial.is_search}
        return self.overload.concurrency * (0.5 if len(failed) > 1 and not self.overload.is_search else 1)

    @property
    def allowed(self) -> range:
        """The concurrencies that a search may try. Each gives the replicas equal shares."""
        schedule = self.schedule
        ceiling = min(schedule.max_concurrency, schedule.num_prompts or math.inf, SAFE_SHARE * self.too_much)
        return range(schedule.replicas, int(ceiling) + 1, schedule.replicas)

    @property
    def crashed_at(self) -> float:
        """The lowest listed load that crashed the engines and is not to be tried now. Each crash costs a restart."""
        ranked = [trial for trial in self.trials if not trial.is_search]
        crashes = (trial for trial in ranked if trial.crashed and not self.is_open(trial.key))
        return min((trial.load for trial in _beyond_valid(ranked, crashes)), default=math.inf)

    @cached_property
    def _failed_here(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.valid and trial.machine == self.schedule.machine]


def _beyond_valid(trials: Sequence[Trial], failures: Iterable[Trial]) -> list[Trial]:
    """Return the failures above every valid run. One below a valid run was not the load's doing."""
    proven = max((trial.load for trial in trials if trial.valid), default=0)
    return [trial for trial in failures if trial.load > proven]
