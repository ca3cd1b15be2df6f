"""Made-up results in the forms that vLLM's clients and CloudRift write them."""

from typing import Any


def client_json(**changes: Any) -> dict[str, Any]:
    """The same run as `table()`."""
    return {
        "date": "20260102-030405",
        "backend": "openai",
        "model_id": "org/model",
        "num_prompts": 200,
        "request_rate": "inf",
        "max_concurrency": 20,
        "duration": 40.001,
        "completed": 200,
        "failed": 0,
        "total_input_tokens": 60000,
        "total_output_tokens": 20000,
        "output_throughput": 499.9875,
        "total_token_throughput": 1999.95,
        "mean_ttft_ms": 400.004,
        "p99_ttft_ms": 1250.5,
        "median_tpot_ms": 35.0,
        "mean_e2el_ms": 3900.0,
    } | changes


def table(completed: int = 200, failed: int | None = 0, duration: float = 40.001) -> str:
    """With `failed` as None, in the labels of 2025."""
    rows = {
        "Successful requests": completed,
        "Failed requests": failed,
        "Maximum request concurrency": 20,
        "Benchmark duration (s)": f"{duration:.2f}",
        "Total input tokens": completed * 300,
        "Total generated tokens": completed * 100,
        "Output token throughput (tok/s)": f"{completed * 100 / duration:.2f}",
        "Peak output token throughput (tok/s)": "9999.00",
        f"Total {'Token' if failed is None else 'token'} throughput (tok/s)": f"{completed * 400 / duration:.2f}",
        "Mean TTFT (ms)": "400.00",
        "P99 TTFT (ms)": "1250.50",
        "Median TPOT (ms)": "35.00",
        "Mean E2EL (ms)": "3900.00",
    }
    lines = [f"{label + ':':<40} {value:<10}" for label, value in rows.items() if value is not None]
    return "\n".join([" Serving Benchmark Result ".center(50, "="), *lines, "=" * 50, ""])


COMMAND = (
    "vllm bench serve --model org/model --dataset-name random \\\n"
    "  --random-input-len 300 --random-output-len=100 --max-concurrency 20 --num-prompts 200 --ignore-eos\n"
)


def cloudrift(printed: str, replicas: int = 2, tp: int = 2, extra: str = "") -> str:
    services = "".join(
        f"  vllm_{index}:\n"
        "    environment:\n      - HUGGING_FACE_HUB_TOKEN=hf_planted\n"
        f"    command: >\n      --port 800{index} --tensor-parallel-size {tp} --model /models/org/model\n"
        f"      --served-model-name org/model {extra}\n"
        for index in range(replicas)
    )
    return (
        f"{printed}\n============ Docker Compose Configuration ============\n"
        f'services:\n{services}  benchmark:\n    command: ["sleep infinity"]\n\n'
        f"============ Benchmark Command ============\n{COMMAND}{'=' * 50}\n"
    )


def timed_json(duration: float, inputs: int = 60000, outputs: int = 20000, **changes: Any) -> dict[str, Any]:
    """A result whose throughputs follow from its duration and tokens."""
    rates = {"output_throughput": outputs / duration, "total_token_throughput": (inputs + outputs) / duration}
    return client_json(duration=duration, total_input_tokens=inputs, total_output_tokens=outputs, **rates) | changes


def sglang_json(duration: float = 40, inputs: int = 30111, outputs: int = 10111, **changes: Any) -> dict[str, Any]:
    return {
        "backend": "sglang",
        "dataset_name": "random",
        "request_rate": float("inf"),
        "max_concurrency": 20,
        "random_input_len": 300,
        "random_output_len": 100,
        "random_range_ratio": 0.0,
        "server_info": {"model_path": "org/model", "tp_size": 2, "dp_size": 2, "random_seed": int(duration * 100)},
        "duration": duration,
        "completed": 200,
        "total_input_tokens": inputs,
        "total_output_tokens": outputs,
        "total_output_tokens_retokenized": outputs - 7,
        "output_throughput": outputs / duration,
        "total_throughput": (inputs + outputs) / duration,
        "mean_e2e_latency_ms": 3900.0,
        "mean_ttft_ms": 400.0,
        "concurrency": 780 / duration,
    } | changes


def sglang_table(concurrency: object = 20, rate: object = "inf") -> str:
    """The same run as `sglang_json()`."""
    rows = {
        "Backend": "sglang",
        "Traffic request rate": rate,
        "Max request concurrency": concurrency,
        "Successful requests": 200,
        "Benchmark duration (s)": "40.00",
        "Total input tokens": 30111,
        "Total input text tokens": 30111,
        "Total generated tokens": 10111,
        "Total generated tokens (retokenized)": 10104,
        "Request throughput (req/s)": "5.00",
        "Input token throughput (tok/s)": "752.77",
        "Output token throughput (tok/s)": f"{10111 / 40:.2f}",
        "Peak output token throughput (tok/s)": "999.00",
        "Peak concurrent requests": 24,
        "Total token throughput (tok/s)": "1005.55",
        "Concurrency": "19.50",
        "Mean E2E Latency (ms)": "3900.00",
        "Mean TTFT (ms)": "400.00",
    }
    lines = [f"{label + ':':<40} {value:<10}" for label, value in rows.items()]
    return "\n".join([" Serving Benchmark Result ".center(50, "="), *lines, "=" * 50, ""])
