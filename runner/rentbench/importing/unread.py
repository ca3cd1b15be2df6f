"""Files that are recognised and not read, so that a refusal can name their tool."""

import re

from ..plugins.plugin_utils.errors import InputError
from .found import CompanionError

_SEARCHED = 1_000_000  # characters at each end of a file
READ = "vllm bench serve, SGLang's client, aiperf, genai-perf, guidellm, inference-perf, trtllm-bench or InferenceX"

# Each pattern is a key or a heading that only this tool writes.
_TOOLS = {
    "llmperf": r"results_(?:ttft_s|num_completed_requests|mean_output_through)|request_output_throughput_token_per_s",
    "GenAI-Bench": r'mean_output_throughput_tokens_per_s|"aggregated_metrics":\s*\{\s*"scenario"',
    "MLPerf": r"MLPerf Results Summary|:::MLLOG",
    "llama-bench": r'"avg_ts"|,avg_ts,|\| +test \| +t/s \|',
    "llama-batched-bench": r"S_PP t/s",
    "Locust": r'Request Count,Failure Count|# reqs +# fails|"num_reqs_per_sec"',
    "k6": r'"http_req_duration"|http_req_duration\.{3}|"http_reqs"',
    "EvalScope": r"Time taken for tests \(s\)|Succeed requests",
    "inference-benchmarker": r'"token_throughput_secs"',
    "Triton's perf_analyzer": r'Inferences/Second|"experiments":\s*\[\s*\{\s*"experiment"',
    "Ollama": r'"eval_duration"|prompt eval rate:',
    "vllm bench throughput": r"Throughput: [\d.]+ requests/s, [\d.]+ (?:total )?tokens/s"
    r'|"total_num_tokens":[^{]*"requests_per_second"',
    "vllm bench latency": r'Avg latency: [\d.]+ seconds|"avg_latency":[^{]*"latencies"',
    "SGLang's offline benchmarks": r'Offline Throughput Benchmark Result|"overall_throughput"',
}
# Other outputs of the tools that are read, and the file to give in their place.
_COMPANIONS = {
    "aiperf": (r"NVIDIA AIPerf|^Timeslice,|\"credit_issued_ns\"", "profile_export_aiperf.json"),
    "genai-perf": (r"NVIDIA GenAI-Perf|\"response_timestamps\"", "profile_export_genai_perf.json"),
    "guidellm": (
        r"Server Throughput Statistics|Benchmarks Stats:|^Run Info,Run Info|^Type,Run Id,|type_: generative_benchmark",
        "benchmarks.json",
    ),
    "inference-perf": (r'"load_summary"|"output_token_times"', "stage_N_lifecycle_metrics.json files"),
}


def refusal(text: str) -> InputError | None:
    """Return the error for a file without a result that can be read, if it is known which tool wrote it."""
    ends = text[:_SEARCHED] + text[_SEARCHED:][-_SEARCHED:]
    for tool, (pattern, wanted) in _COMPANIONS.items():
        if re.search(pattern, ends):
            return CompanionError(tool, "log or other output", f"its {wanted}")
    for tool, pattern in _TOOLS.items():
        if re.search(pattern, ends):
            return InputError(f"written by {tool}, which rentbench does not read. Give a result of {READ}.")
    return None
