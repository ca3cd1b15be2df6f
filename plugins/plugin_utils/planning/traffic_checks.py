"""What a plan refuses and warns of, in a cell with a traffic file, a range of lengths or a rate."""

from collections.abc import Iterator

from ..config import server_flags
from ..engines.vllm import client
from ..text import counted
from .job import Job

SMALL_FILE = 100  # requests


def impossibility(job: Job) -> str | None:
    settings, workload = job.settings, job.settings.workload
    if settings.rate == "recorded" and workload.kind != "file":
        return "rate: recorded needs a file with times. Set the workload's kind to file, or rate to a number or auto."
    if settings.rate and workload.kind == "multi-turn":
        return "vLLM's client opens all conversations at once, so they have no rate. Set a concurrency in its place."
    if settings.rate and (pacing := client.pacing(settings.client_args)):
        return f"client_args has {pacing}, and the study sets a rate. Remove it from client_args."
    if (settings.rate or workload.varies) and settings.client == "python":
        return "Traffic files, ranges of lengths and rates need vLLM's Rust client. Set client to auto."
    if workload.has_prompts and (logging := server_flags.logs_prompts(job.server_args, settings.env)):
        return f"With {logging}, vLLM would write your prompts or their answers to its log. Remove it."
    return None


def warnings(job: Job) -> Iterator[str]:
    facts = job.settings.workload.traffic
    if not (facts and job.traffic):
        return
    yield from job.traffic.notes
    if facts.left_out:
        in_file = facts.requests + (0 if job.settings.workload.has_prompts else facts.left_out)
        yield (
            f"Left out, for exceeding the context of {job.traffic.source.context:,} tokens:"
            f" {'about ' * facts.estimated}{facts.left_out:,} of the file's {in_file:,} requests."
        )
    if job.settings.workload.has_prompts and job.settings.rate == "recorded":
        yield "vLLM's client cannot send text at recorded times. Random tokens with the same lengths and prefixes go."
    elif facts.requests < SMALL_FILE and job.settings.rate != "recorded":
        yield f"The file has {counted(facts.requests, 'request')}. Longer runs send them again, past the prefix cache."
