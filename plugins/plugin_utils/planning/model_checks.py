"""What a plan refuses and warns of in the model itself: its task, its context and its files."""

import re
from collections.abc import Iterator

from ..capacity import context
from ..capacity.model_task import SENTENCE_MODEL, other_task
from .entry import model_context
from .job import Job


def impossibility(job: Job) -> str | None:
    """Return why the engine would not start with this model, or would not generate text with it, and the remedy."""
    return _other_task(job) or _no_weights(job) or _beyond_context(job)


def _other_task(job: Job) -> str | None:
    options = job.server.options
    if options.generates is False:
        return (
            f"With its server_args, {job.engine.title} generates no text, and rentbench measures only generation."
            " Remove the flag that chooses another task."
        )
    task = job.shape.other_task if job.shape and not options.has_own_config else ""
    if "architectures" in options.overrides and task != SENTENCE_MODEL:
        task = other_task(options.overrides)
    if not task or (task == SENTENCE_MODEL and options.generates):
        return None
    return f"It is {task}, and rentbench measures only decoders that generate text from a prompt. Choose such a model."


def _lacks_weights(job: Job) -> bool:
    return (
        bool(job.shape and job.shape.weights_missing) and job.download.weights and not job.server.options.random_weights
    )


def _no_weights(job: Job) -> str | None:
    """A folder may be complete on the host, but a repository is the same everywhere."""
    if job.model.is_folder:
        return None
    if any(re.search(r"\{model\}/\S*\.gguf", word) for word in job.settings.command):
        return (
            "rentbench downloads no GGUF files. Give the command the file's path on the host, or let the server"
            " download it. The id must name a repository that has the model's config and tokenizer."
        )
    if _lacks_weights(job):
        return f"Its repository has no weights that {job.engine.title} can load. Choose one with safetensors files."
    return None


def _needed(job: Job) -> int:
    """The tokens that the server must allow in one sequence."""
    return int(max(job.server.options.context or 0, job.settings.workload.longest))


def _limit(job: Job) -> int | None:
    """In Mistral's format an engine reads params.json, which may allow more than the config.json that was looked up."""
    return None if job.server.options.mistral_format else model_context(job.shape, job.settings)


def _yarn_context(job: Job) -> int:
    return (job.shape and context.overridden(job.shape, job.server.options).yarn_context) or 0


def _beyond_context(job: Job) -> str | None:
    limit, options, names = _limit(job), job.server.options, job.engine.names
    if job.shape is None or limit is None or _needed(job) <= limit:
        return None
    if options.context and job.settings.env.get(names.long_context, "").strip().lower() in ("1", "true"):
        return None
    longest = job.settings.workload.longest
    if longest > limit:
        problem = f"The workload's {longest:,} tokens exceed the context of the model, {limit:,}. Shorten the workload"
    else:
        problem = f"{names.context} {_needed(job):,} exceeds the context of the model, {limit:,}. Lower it"
    place = f'"{context.TEXT_SECTION}" in {names.overrides}' if job.shape.has_text_section else names.overrides
    if _needed(job) <= _yarn_context(job):
        return (
            f'{problem}, or add "max_position_embeddings": {_yarn_context(job)} to {place}.'
            f" {job.engine.title} does not lengthen the context by YaRN's factor itself."
        )
    own_context = "" if options.context else f", and give {names.context} a number"
    return (
        f"{problem}. If the model's card allows more, add its rope scaling and max_position_embeddings to {place}. To"
        f" measure speed alone, set {names.long_context}: 1 in env{own_context}."
    )


def warnings(job: Job) -> Iterator[str]:
    limit = _limit(job)
    if limit and job.settings.workload.longest > max(limit, _yarn_context(job)):
        yield f"The workload exceeds the model's context of {limit:,} tokens, so answers may be nonsense or fail."
    if job.shape and _lacks_weights(job):
        size = "unknown" if job.shape.is_unknown else "an estimate"
        yield f"Files of its weights are missing, so their size is {size}. The host needs all of them at that path."
