"""What a plan refuses and warns of in the model itself: its task, its context and its files."""

from collections.abc import Iterator

from ..capacity import context
from ..capacity.model_task import SENTENCE_MODEL, other_task
from ..config import flags, server_flags
from ..engines.vllm.options import LONG_CONTEXT_VARIABLE, MEMORY_SHARE_FLAG, OVERRIDES_FLAG, allows_long_context
from .entry import model_context
from .job import Job


def impossibility(job: Job) -> str | None:
    """Return why vLLM would not start with this model, or would not generate text with it, and the remedy."""
    return _unusable_flag(job) or _other_task(job) or _beyond_context(job)


def _unusable_flag(job: Job) -> str | None:
    if flags.json_object(server_flags.in_force(job.settings.server_args), OVERRIDES_FLAG) is None:
        return f"{OVERRIDES_FLAG} takes a JSON object. Write it as in '{{\"max_position_embeddings\": 131072}}'."
    share = job.server.options.memory_share
    if share is not None and not 0 < share <= 1:
        return f"{MEMORY_SHARE_FLAG} {share:g} is not a share of the memory. For 90%, write 0.9."
    return None


def _other_task(job: Job) -> str | None:
    options = job.server.options
    if options.generates is False:
        return (
            "With its --runner or --convert, vLLM generates no text, and rentbench measures only generation. Remove"
            " that flag."
        )
    task = job.shape.other_task if job.shape and not options.has_own_config else ""
    if "architectures" in options.overrides and task != SENTENCE_MODEL:
        task = other_task(options.overrides)
    if not task or (task == SENTENCE_MODEL and options.generates):
        return None
    return f"It is {task}, and rentbench measures only decoders that generate text from a prompt. Choose such a model."


def _needed(job: Job) -> int:
    """The tokens that the server must allow in one sequence."""
    return int(max(job.server.options.context or 0, job.settings.workload.longest))


def _beyond_context(job: Job) -> str | None:
    limit, options = model_context(job.shape, job.settings), job.server.options
    if job.shape is None or limit is None or _needed(job) <= limit:
        return None
    if options.context and allows_long_context(job.settings.env):
        return None
    longest = job.settings.workload.longest
    if longest > limit:
        problem = f"The workload's {longest:,} tokens exceed the context of the model, {limit:,}. Shorten the workload"
    else:
        problem = f"--max-model-len {_needed(job):,} exceeds the context of the model, {limit:,}. Lower it"
    yarn = context.overridden(job.shape, options).yarn_context or 0
    if yarn > limit:
        return (
            f'{problem}, or add "max_position_embeddings": {yarn} to {OVERRIDES_FLAG}. vLLM does not lengthen the'
            " context by YaRN's factor itself."
        )
    return (
        f"{problem}. If the model's card allows more, give its rope scaling and max_position_embeddings in"
        f" {OVERRIDES_FLAG}. To measure speed alone, set {LONG_CONTEXT_VARIABLE}: 1 in env."
    )


def warnings(job: Job) -> Iterator[str]:
    limit = model_context(job.shape, job.settings)
    if limit and job.settings.workload.longest > limit:
        yield f"The workload exceeds the model's context of {limit:,} tokens, so answers may be nonsense or fail."
    if job.shape and job.shape.weights_missing and not job.server.options.random_weights:
        if job.model.id.startswith("/"):
            remedy = "The host needs all of them at that path."
        else:
            remedy = "vLLM will not start without them, so choose a repository of safetensors weights."
        yield f"Files of its weights are missing, so their size is an estimate. {remedy}"
