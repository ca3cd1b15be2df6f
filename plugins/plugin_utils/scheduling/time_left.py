"""The time that a host's cells still need. Each valid run takes some away, and narrows the estimate of the rest."""

from collections.abc import Sequence

from ..planning import estimate, layout_search, setting_choice
from ..planning.download import Download
from ..planning.estimate import Experience, Span
from ..planning.job import Job
from ..planning.plan import PlannedCell
from ..planning.setting_search import SettingSearch
from ..records.trial import Trial
from ..search.search import RIVALLED_REPEATS
from .next_step import is_answered, layout_steps


def experience_of(cells: Sequence[PlannedCell], trials: Sequence[Trial]) -> Experience:
    return Experience.of([job for cell in cells for job in cell.jobs], trials)


def of_job(job: Job, trials: Sequence[Trial], experience: Experience) -> tuple[Span, Span]:
    """Return the time for the next ranked run of a job that is not finished, and for all its other runs."""
    done = [trial for trial in job.schedule.own(trials) if trial.valid]
    ranked, searches = estimate.ranked_runs(job), estimate.search_runs(job)
    made = list({trial.key: trial.load for trial in done if not trial.is_search}.values())
    left = []
    for run in ranked:
        load = made[0] if made and job.schedule.is_search else run.rate or run.concurrency
        if load in made:
            made.remove(load)
        else:
            left.append(run)
    searches = searches[sum(trial.is_search for trial in done) :]
    first, *others = (estimate.running(job, run, experience) for run in (*(left or ranked[-1:]), *searches))
    return first, sum(others, Span())


def of_cell(cell: PlannedCell, trials: Sequence[Trial], experience: Experience) -> tuple[Span, Span]:
    """Return the time to start its layouts and the settings that are tried, and to measure them."""
    starts, measuring = of_layouts(cell, trials, experience)
    for job, is_expected in _settings_left(cell, trials) if cell.fits else ():
        start, runs = estimate.starting(job), sum(of_job(job, trials, experience), Span())
        starts += start if is_expected else Span(0, start.high)
        measuring += runs if is_expected else Span(0, runs.high)
    return starts, measuring


def _settings_left(cell: PlannedCell, trials: Sequence[Trial]) -> list[tuple[Job, bool]]:
    """Return a job for each setting to allow for, and whether it is expected.

    Each takes about as long as the layout that it is added to. Before any run, one may follow from a busy API server.
    """
    if is_answered(cell, trials):
        left = SettingSearch(cell.jobs, trials).left()
        has_draft_layers = any(job.setting == "draft-layers" for job in left)
        return [(job, not (job.setting == "n-gram" and has_draft_layers)) for job in left]
    expected = [(cell.job, True)] * len(setting_choice.expected(cell.job))
    return [*expected, (cell.job, False)] if setting_choice.may_strain_api_server(cell.job) else expected


def of_layouts(cell: PlannedCell, trials: Sequence[Trial], experience: Experience) -> tuple[Span, Span]:
    """Return the time to start its layouts, and to measure them.

    At best, one run drops each close rival. At worst, all are compared in full, and the winner is loaded again.
    """
    waiting = {step.job.id for step in layout_steps(cell, trials)} if cell.fits else set()
    left = [job for job in cell.jobs if job.id in waiting]
    if not left:
        return Span(), Span()
    expected_best, *rivals = left
    starts, measuring = estimate.starting(expected_best), sum(of_job(expected_best, trials, experience), Span())
    for job in rivals:
        is_certain = layout_search.is_close(job, cell.jobs) or not job.schedule.is_search
        start, (low, high) = estimate.starting(job), _to_compare(job, trials, experience)
        starts += Span(start.low if is_certain else 0, start.high)
        measuring += Span(low if is_certain else 0, high)
    if rivals and expected_best.schedule.is_search:
        starts += Span(0, estimate.starting(rivals[0]).high)
    return starts, measuring


def _to_compare(job: Job, trials: Sequence[Trial], experience: Experience) -> tuple[float, float]:
    """Return the least and the most seconds of a layout that loses."""
    first, rest = of_job(job, trials, experience)
    if not job.schedule.is_search:
        return first.low, first.high + rest.high
    one = estimate.running(job, estimate.search_runs(job)[0], experience)
    return one.low, rest.high if job.schedule.rate or job.schedule.objective else RIVALLED_REPEATS * one.high


def of_cells(cells: Sequence[PlannedCell], trials: Sequence[Trial], experience: Experience) -> tuple[Span, Span]:
    times = [of_cell(cell, trials, experience) for cell in cells]
    return sum((starts for starts, _ in times), Span()), sum((runs for _, runs in times), Span())


def to_answer(cells: Sequence[PlannedCell], trials: Sequence[Trial], at_hand: Download | None = None) -> float:
    """Return the most seconds that a host needs for these cells' answers. It has the model `at_hand` already."""
    left = [cell for cell in cells if cell.fits and any(layout_steps(cell, trials))]
    experience = experience_of(cells, trials)
    size_gb = sum(download.size_gb for download in {cell.job.download for cell in left} - {at_hand})
    times = (part for cell in left for part in of_layouts(cell, trials, experience))
    return sum(times, estimate.downloading(size_gb)).high


def to_provision(cells: Sequence[PlannedCell], trials: Sequence[Trial]) -> float:
    """Return the most seconds that a host needs before it can begin on these cells' answers."""
    jobs = [cell.job for cell in cells if cell.fits and any(layout_steps(cell, trials))]
    return (estimate.provisioning(jobs[0].machine.type.device) + estimate.pulling(jobs)).high if jobs else 0


def on_host(cells: Sequence[PlannedCell], left: Sequence[PlannedCell], trials: Sequence[Trial]) -> Span:
    """Estimate the time that a provisioned host needs for the cells `left` of its `cells`, without downloads."""
    return estimate.together(of_cells(left, trials, experience_of(cells, trials)))
