"""Which of the few settings that --tune knows are worth a start, by a job's traffic and the evidence of its runs."""

from collections.abc import Sequence

from ..engines import client
from ..records.trial import Trial
from ..records.tried import Setting
from ..search import limit
from .job import Job

DRAFT_SHARE = 0.5  # of the KV cache's memory, that draft layers may take
BUSY_TOK_S = 3000  # of one engine's output, from which a plan allows for a busy API server. It is an assumption.


def is_tuned(job: Job) -> bool:
    """Return whether a job gets settings tried at all."""
    return job.settings.layout == "search" and _takes_settings(job)


def is_possible(setting: Setting, job: Job) -> bool:
    """Return whether a setting may be tried on a job, as far as that is known before any run."""
    return is_tuned(job) and suits(setting, job)


def suits(setting: Setting, job: Job) -> bool:
    """Return whether the study and the machine allow a setting, with or without --tune."""
    if not (_takes_settings(job) and job.server.flags_for(setting)):
        return False
    if setting == "stream-interval":  # it multiplies the time between chunks
        return not any("_itl_" in latency for latency in job.schedule.objective)
    if setting == "draft-layers":
        return _writes_real_text(job) and _holds_draft_layers(job)
    return _writes_real_text(job) if setting == "n-gram" else True


def is_pointed_to(setting: Setting, job: Job, trials: Sequence[Trial]) -> bool:
    """Return whether the runs that limited a job show something that a setting can relieve."""
    runs = limiting_runs(job, trials)
    if setting == "api-servers":
        return any(run.is_api_server_bound and run.idle_cores >= job.layout.replicas for run in runs)
    if setting == "stream-interval":
        return any(run.is_api_server_bound for run in runs)
    if setting == "fp8-kv-cache":
        return any(run.is_cache_bound for run in runs)
    return bool(runs)


def expected(job: Job) -> list[Setting]:
    """List the settings that the plan alone expects to be tried. Only runs can show a busy API server."""
    speculation: list[Setting] = ["draft-layers", "n-gram"]
    found = [setting for setting in speculation if is_possible(setting, job)][:1]
    if job.load.fills_cache and is_possible("fp8-kv-cache", job):
        found.append("fp8-kv-cache")
    return found


def may_strain_api_server(job: Job) -> bool:
    """Return whether a plan should allow for one more setting, for an API server that turns out to be the limit."""
    is_fast = job.load.tok_s >= BUSY_TOK_S * job.layout.engines
    return is_fast and (is_possible("api-servers", job) or is_possible("stream-interval", job))


def limiting_runs(job: Job, trials: Sequence[Trial]) -> list[Trial]:
    """Return the runs that show why a ranked job served no more. There are none if it served all that it was sent."""
    schedule = job.schedule
    valid = [trial for trial in schedule.own(trials) if trial.valid]
    if not schedule.rate:
        return _at_fastest_load(schedule.ranked(trials))
    missed = [run for run in valid if run.rate and not limit.is_met(run, schedule.objective)]
    if missed:
        return [run for run in missed if run.load == min(one.load for one in missed)]
    return _at_fastest_load([run for run in valid if not run.rate]) if schedule.is_search else []


def _takes_settings(job: Job) -> bool:
    """A paced client sets the throughput itself, and a separate prefill would need each setting on both sides."""
    return not (job.prefill or client.pacing(job.settings.client_args))


def _at_fastest_load(runs: Sequence[Trial]) -> list[Trial]:
    fastest = max(runs, key=lambda run: run.tok_s, default=None)
    return [run for run in runs if fastest and run.load == fastest.load]


def _writes_real_text(job: Job) -> bool:
    """Random prompts or weights say nothing of how many draft tokens would be accepted. A replay sends no text.

    The generated tiny models are exempt, since they are only for trying rentbench out.
    """
    has_own_weights = not job.server.options.random_weights or job.download.is_generated
    return job.settings.workload.has_prompts and job.schedule.rate != "recorded" and has_own_weights


def _holds_draft_layers(job: Job) -> bool:
    if not (job.shape and job.shape.weights.draft_layers):
        return False
    room = job.fit.cache_bytes if job.fit else None
    return room is None or 1e9 * job.shape.weights.unused_gb / job.layout.tp <= DRAFT_SHARE * room
