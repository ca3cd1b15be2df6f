"""How much of a budget one job may use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..planning import estimate
from ..planning.estimate import Experience, Span
from ..planning.job import Job
from ..records.trial import Trial
from . import time_left
from .next_step import Failure, Measure, is_answered

MARGIN = 1.25  # on what is set aside for later cells, so that a small overrun does not cost one
REFUSED = Failure("it is not expected to fit what is left of the budget", is_fault=False, is_refusal=True)


@dataclass(frozen=True)
class Need:
    """Seconds, by estimate."""

    first: float  # to one run, which gives the cell an answer
    refinement: float  # for all the others

    @classmethod
    def of(cls, job: Job, trials: Sequence[Trial] = (), experience: Experience = estimate.NO_EXPERIENCE) -> "Need":
        first, rest = time_left.of_job(job, trials, experience)
        return cls(estimate.starting(job).likely + first.likely, rest.likely)


def for_step(
    seconds_left: float, step: Measure, later: Sequence[Job], trials: Sequence[Trial], experience: Experience
) -> tuple[float, float] | None:
    """Return the `allowance` of a step, which the `later` jobs follow. Trying a rival layout is refinement of its cell.

    The best layout so far is left without its ranked run only if that is safe even when everything is at its slowest.
    """
    expected_best, answered = step.cell.job, is_answered(step.cell, trials)
    need, reserved = Need.of(step.job, trials, experience), [Need.of(job, trials, experience) for job in later]
    if step.is_loaded:
        need = replace(need, first=need.first - estimate.starting(step.job).likely)
    if step.stage.delays_answer:
        to_return_s = max((estimate.starting(job) + estimate.first_run(job, experience)).high for job in step.cell.jobs)
        need = replace(need, first=_start_and_search_run(step.job, experience).high)
        return allowance(seconds_left - to_return_s, need, reserved, answered=True)
    if answered or step.stage.ranks or step.job is expected_best:
        return allowance(seconds_left, need, reserved, answered=answered)
    # The host keeps the time of a ranked run free, and the expected winner needs a start and a search run besides.
    reserved.append(Need(_start_and_search_run(expected_best, experience).likely, 0))
    allowed = allowance(seconds_left, need, reserved, answered=True)
    return allowed and (seconds_left, allowed[1])  # however slow its start was, it may still give the only answer


def for_setting(
    seconds_left: float, step: Measure, reserved_s: float, trials: Sequence[Trial], experience: Experience
) -> tuple[float, float] | None:
    """Return the `allowance` of a step that tries a setting, where `reserved_s` are needed for other cells' answers.

    It begins only if all of its runs are expected to fit, since a hurried search could not be set against its layout's.
    """
    need, spare = Need.of(step.job, trials, experience), seconds_left - reserved_s
    return (spare, spare) if need.first + need.refinement <= spare else None


def _start_and_search_run(job: Job, experience: Experience) -> Span:
    return estimate.starting(job) + estimate.running(job, estimate.search_runs(job)[0], experience)


def allowance(seconds_left: float, job: Need, later: Sequence[Need], *, answered: bool) -> tuple[float, float] | None:
    """Return how long from now the job's first run, and its others, may go on; None if it should not begin.

    A first run for every later cell is set aside. What remains is shared in proportion to the refinement that each cell
    wants, so a cell is given up only once all refinement has been. For a cell that is `answered` already, even the
    first run is refinement.
    """
    reserved, wanted_later = MARGIN * sum(need.first for need in later), sum(need.refinement for need in later)
    essential, wanted = (0.0, job.refinement + job.first) if answered else (job.first, job.refinement)
    slack = max(0, seconds_left - reserved - essential)
    for_later = min(wanted_later, slack * wanted_later / (wanted + wanted_later)) if wanted_later else 0
    others = seconds_left - reserved - for_later
    first = others if answered else seconds_left
    return (first, others) if job.first <= first else None
