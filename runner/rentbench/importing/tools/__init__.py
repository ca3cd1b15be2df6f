"""The results of benchmark tools other than vLLM's and SGLang's clients. Each tool is a table of names and units."""

from . import aiperf, guidellm, inference_perf, inferencex, trtllm_bench
from .schema import Document, Tool, at

TOOLS = (aiperf.AIPERF, aiperf.GENAI_PERF, guidellm.TOOL, inference_perf.TOOL, trtllm_bench.TOOL, inferencex.TOOL)


def tool_of(document: Document) -> Tool | None:
    """Return the tool that wrote this object as the result of one run."""
    for tool in TOOLS:
        if any(all(at(document, path) is not None for path in paths.split()) for paths in tool.marks):
            return tool
    return None
