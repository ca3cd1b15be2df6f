"""Made-up results in the forms of other benchmark tools.

Each is of one run: 120 requests of 600 / 200 tokens in 30 s, so 800 output and 3,200 total tokens a second. Its P99
TTFT is 700 ms, and its median TPOT 24 ms.
"""

from typing import Any

Json = dict[str, Any]


def genai_perf(**changes: Any) -> Json:
    config = {
        "model_names": ["org/model"],
        "perf_analyzer": {"stimulus": {"concurrency": 20}},
        "input": {"synthetic_tokens": {"mean": 600, "stddev": 0}, "output_tokens": {"mean": 200, "stddev": 0}},
    }
    return {
        "request_throughput": {"unit": "requests/sec", "avg": 4.0},
        "request_count": {"unit": "count", "avg": 120.0},
        "time_to_first_token": {"unit": "ms", "avg": 200.0, "p99": 700.0},
        "inter_token_latency": {"unit": "ms", "avg": 24.0, "p50": 24.0},
        "output_token_throughput": {"unit": "tokens/sec", "avg": 800.0},
        "input_sequence_length": {"unit": "tokens", "avg": 600.0},
        "output_sequence_length": {"unit": "tokens", "avg": 200.0},
        "input_config": config,
    } | changes


def aiperf(phases: list[Json] | None = None, dataset: Json | None = None, **changes: Any) -> Json:
    warmup = {"name": "warmup", "type": "concurrency", "exclude_from_results": True, "concurrency": 5}
    config = {
        "models": {"items": [{"name": "org/model"}]},
        "datasets": [{"prompts": {"isl": {"mean": 600.0}, "osl": {"mean": 200.0}}} | (dataset or {})],
        "phases": [warmup, *(phases or [{"name": "profiling", "type": "concurrency", "concurrency": 20}])],
    }
    return genai_perf(aiperf_version="0.13.0", input_config=config, error_summary=[]) | changes


def genai_perf_csv() -> str:
    return (
        "Metric,avg,p99,p50\nTime To First Token (ms),200.00,700.00,N/A\nInter Token Latency (ms),24.00,30.00,24.00\n"
        'Request Latency (ms),"4,976.00","5,500.00","5,000.00"\n'
        "Input Sequence Length (tokens),600.00,600.00,600.00\nOutput Sequence Length (tokens),200.00,200.00,200.00\n\n"
        "Metric,Value\nOutput Token Throughput (per sec),800.00\nRequest Throughput (per sec),4.00\n"
        "Request Count (count),120.00\n\nMetric,GPU,avg\nGPU Power Usage (W),gpu0,400.00\n"
    )


def old_guidellm(strategy: Json, data: str = "prompt_tokens=600,output_tokens=200", errored: int = 0) -> Json:
    """One benchmark, as version 0.3 writes it."""
    metrics = {
        "output_tokens_per_second": {"mean": 800.0},
        "prompt_token_count": {"mean": 600.0},
        "output_token_count": {"mean": 200.0},
        "time_to_first_token_ms": {"mean": 200.0, "percentiles": {"p99": 700.0}},
        "time_per_output_token_ms": {"median": 25.0},
        "inter_token_latency_ms": {"median": 24.0},
    }
    return {
        "args": {"strategy": strategy},
        "worker": {"backend_model": "org/model"},
        "request_loader": {"data": data},
        "request_totals": {"successful": 120, "errored": errored, "incomplete": 20},
        "metrics": {name: {"successful": value} for name, value in metrics.items()},
    }


def inference_perf(load: Json, count: int = 120, **successes: Any) -> Json:
    latency = {
        "request_latency": {"mean": 4.976},
        "time_to_first_token": {"mean": 0.2, "p99": 0.7},
        "time_per_output_token": {"mean": 0.024, "median": 0.024},
    }
    return {
        "load_summary": {"count": count} | load,
        "successes": {
            "count": count,
            "latency": latency,
            "throughput": {"output_tokens_per_sec": 800.0, "total_tokens_per_sec": 3200.0, "requests_per_sec": 4.0},
            "prompt_len": {"mean": 600.0},
            "output_len": {"mean": 200.0},
        }
        | successes,
        "failures": {"count": 0},
    }


def trtllm_log(tp: int = 2, per_gpu: float = 400, rate_label: str = "Total Output Throughput") -> str:
    rule = "=" * 59
    return (
        "trtllm-bench --model org/model throughput --dataset d.txt --concurrency 20\n"
        f"{rule}\n= PYTORCH BACKEND\n{rule}\nModel:\t\t\torg/model\nModel Path:\t\tNone\nQuantization:\t\tFP8\n"
        f"{rule}\n= REQUEST DETAILS \n{rule}\nNumber of requests:  120\nNumber of concurrent requests:  19.1000\n"
        "Average Input Length (tokens):  600.0000\nAverage Output Length (tokens): 200.0000\n"
        f"{rule}\n= WORLD + RUNTIME INFORMATION \n{rule}\nTP Size:  {tp}\nPP Size:  1\nEP Size:  None\n"
        f"{rule}\n= PERFORMANCE OVERVIEW \n{rule}\nRequest Throughput (req/sec):  4.0000\n"
        f"{rate_label} (tokens/sec):  800.0000\nTotal Latency (ms):  30000.0000\n"
        f"Per GPU Output Throughput (tps/gpu):  {per_gpu:.4f}\n"
        "[TPOT] P50    : 24.0000\n[TTFT] AVERAGE: 200.0000\n[TTFT] P99    : 700.0000\n"
    )


def trtllm_json() -> Json:
    return {
        "engine": {"model": "org/model", "model_path": "None", "quantization": "FP8"},
        "world_info": {"tp_size": 2, "pp_size": 1, "ep_size": None, "world_size": 2, "issue_rate": 1e13},
        "request_info": {"num_requests": 120, "avg_input_length": 600.0, "avg_output_length": 200.0},
        "performance": {"system_output_throughput_tok_s": 800.0, "system_total_throughput_tok_s": 3200.0},
        "streaming_metrics": {"ttft_percentiles": {"average": 200.0, "p99": 700.0}, "tpot_percentiles": {"p50": 24.0}},
    }


def inferencex(gpus: int = 2, decoding: int | None = None, **changes: Any) -> Json:
    """A row of an aggregate file."""
    return {
        "hw": "h100-cluster",
        "conc": 20,
        "model": "org/model",
        "framework": "vllm",
        "disagg": False,
        "isl": 600,
        "osl": 200,
        "is_multinode": False,
        "tp": gpus,
        "ep": 1,
        "dp_attention": "false",
        "tput_per_gpu": 3200 / gpus,
        "output_tput_per_gpu": 800 / (decoding or gpus),
        "mean_ttft": 0.2,
        "p99_ttft": 0.7,
        "median_tpot": 0.024,
        "median_intvty": 41.7,
    } | changes


def inferencex_api(**changes: Any) -> Json:
    """A row of the API, which multiplies TP by EP and states that count for both sides."""
    metrics = {name: value for name, value in inferencex().items() if isinstance(value, float)}
    side = {"tp": 2, "ep": 2, "dp_attention": False, "num_workers": 0}
    return {
        **{"hardware": "h100", "framework": "sglang", "model": "key", "isl": 600, "osl": 200, "conc": 20},
        **{f"{name}_{part}": value for name in ("prefill", "decode") for part, value in side.items()},
        **{"disagg": False, "is_multinode": False, "num_prefill_gpu": 4, "num_decode_gpu": 4, "metrics": metrics},
    } | changes
