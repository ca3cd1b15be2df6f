"""What SGLang's results and flags mean, where that differs from vLLM. Options are named as flags, without dashes."""

import re
from collections.abc import Mapping

NAME = "SGLang"
DEFAULT_DATASET = "sharegpt"
DEFAULT_PROMPTS = "1000"
DEFAULT_RANDOM = {"random-input-len": "1024", "random-output-len": "1024", "random-range-ratio": "0"}
FIXED_RANGE_RATIO = 1  # lengths are drawn from ratio × length up to the length, so 0 varies them most
COUNTED_DATASETS = ("sharegpt", "random", "random-ids")  # the others can ignore --num-prompts

CLIENT = r"sglang[./](?:bench_serving|benchmark[./](?:serving|server_traffic))(?:\.py)?"
SERVER = r"sglang[./]launch_server(?:\.py)?|sglang serve"

_OWN_RESULT_KEYS = ("total_output_tokens_retokenized", "server_info", "sharegpt_output_len", "mean_e2e_latency_ms")
# These differ between two launches of one command.
_PER_LAUNCH = re.compile(
    r"random-seed|host|.*(?:port|addr|url|key)|status|startup-time|launch-command|max-total-num-tokens"
    r"|max-req-input-len|last-gen-throughput|avg-spec-accept-length"
)
# A server reports hundreds of settings. These are the ones that a report spells out.
MAIN_SETTINGS = (
    *("version", "quantization", "kv-cache-dtype", "attention-backend", "mem-fraction-static", "max-running-requests"),
    *("chunked-prefill-size", "context-length", "speculative-algorithm", "disable-radix-cache"),
)


def wrote(result: Mapping[str, object]) -> bool:
    """Return whether SGLang's client wrote this JSON. vLLM's client can name SGLang as its backend too."""
    if any(key in result for key in _OWN_RESULT_KEYS):
        return True
    return "model_id" not in result and ("dataset_name" in result and "backend" in result)


def server_arguments(server_info: Mapping[str, object]) -> dict[str, object]:
    """Return the settings that a server reported.

    A router with separate prefill lists its servers. The first that decodes stands for them.
    """
    match server_info:
        case {"decode": [dict(server), *_]}:
            return server | {"disaggregation_mode": "decode"}
        case {"server_args": dict(arguments)}:
            return {**server_info, **arguments}
    return dict(server_info)


def is_one_stage(options: Mapping[str, str]) -> bool:
    """Return whether a server does only the prefill or only the decoding. Its GPUs are then not all that a run used."""
    return options.get("disaggregation-mode") in ("prefill", "decode")


def lasting_settings(server_info: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in server_info.items() if not _PER_LAUNCH.fullmatch(name)}
