"""The time that a host's cells still need. Each valid run takes some away, and narrows the estimate of the rest."""

from collections import Counter
from collections.abc import Sequence

from ..planning import estimate, layout_search
from ..planning.estimate import Experience, Span
from ..planning.job import Job
from ..planning.plan import PlannedCell
from ..records.trial import Trial
from ..search import tuning
from .next_step import has_runs_left

USUAL_PROBES = 8  # for one goal, of a layout that stays in the search


def experience_of(cells: Sequence[PlannedCell], trials: Sequence[Trial]) -> Experience:
    return Experience.of([job for cell in cells for job in cell.jobs], trials)


def runs_left(job: Job, trials: Sequence[Trial]) -> list[int]:
    """Return the concurrencies still to expect of a job that is not finished, the next one first."""
    expected = estimate.concurrencies(job)
    done = {trial.key: trial.concurrency for trial in job.schedule.own(trials) if trial.valid}
    if job.schedule.concurrency:
        return list((Counter(expected) - Counter(done.values())).elements()) or expected[-1:]
    return expected[len(done) :] or expected[-1:]


def of_job(job: Job, trials: Sequence[Trial], experience: Experience) -> tuple[Span, Span]:
    """Return the time to its next run, with the load probe that has to come first, and for the rest of its search."""
    schedule = job.schedule
    if not tuning.is_possible(schedule, trials):
        first, *others = (estimate.running(job, concurrency, experience) for concurrency in runs_left(job, trials))
        return first, sum(others, Span())
    probe, run = estimate.probing(job, experience), estimate.confirming(job, experience)
    probes, runs = len(tuning.probes_of(schedule, trials)), sum(trial.valid for trial in schedule.own(trials))
    goals = len(tuning.goals(schedule))
    rest = probe * max(0, goals * USUAL_PROBES - max(1, probes)) + run * max(0, goals * schedule.repeats - runs - 1)
    return run if probes else run + probe, rest


def of_cell(cell: PlannedCell, trials: Sequence[Trial], experience: Experience) -> tuple[Span, Span]:
    """Return the time to start its layouts, and to measure them."""
    left = [job for job in cell.jobs if cell.fits and has_runs_left(job, cell, trials)]
    if left and layout_search.is_probed(cell.jobs, trials):
        return _of_probed(left, cell, trials, experience)
    starts, runs = Span(), Span()
    for job in left:
        first, rest = of_job(job, trials, experience)
        starts += estimate.starting(job)
        # At best, a search drops each losing layout after its first run.
        runs += first + (rest if job is cell.job else Span(0, rest.high))
    return starts, runs


def _of_probed(
    left: Sequence[Job], cell: PlannedCell, trials: Sequence[Trial], experience: Experience
) -> tuple[Span, Span]:
    """Estimate the times of a search that load probes steer.

    At best, one probe drops each close rival. At worst, all are probed in full, and two are loaded for a run.
    """
    expected_best, *rivals = left
    starts, measuring = estimate.starting(expected_best), sum(of_job(expected_best, trials, experience), Span())
    for job in rivals:
        start, probe = estimate.starting(job), estimate.probing(job, experience)
        is_close = layout_search.is_close(job, cell.jobs)
        starts += Span(start.low if is_close else 0, start.high)
        measuring += Span(probe.low if is_close else 0, USUAL_PROBES * probe.high)
    if rivals:
        starts += Span(0, estimate.starting(rivals[0]).high)
        measuring += Span(0, estimate.confirming(rivals[0], experience).high)
    return starts, measuring


def of_cells(cells: Sequence[PlannedCell], trials: Sequence[Trial], experience: Experience) -> tuple[Span, Span]:
    times = [of_cell(cell, trials, experience) for cell in cells]
    return sum((starts for starts, _ in times), Span()), sum((runs for _, runs in times), Span())


def on_host(cells: Sequence[PlannedCell], left: Sequence[PlannedCell], trials: Sequence[Trial]) -> Span:
    """Estimate the time that a provisioned host needs for the cells `left` of its `cells`, without downloads."""
    return estimate.together(of_cells(left, trials, experience_of(cells, trials)))
