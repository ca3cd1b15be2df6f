"""What the columns of a traffic file are called, in traces, gateways' logs and sets of prompts."""

import re

VAGUE_TIMES = ("time", "time_ms", "time_s")  # which logs also use for a latency
# The names for each meaning, the preferred one first.
NAMES = {
    "input": (
        *("prompt_tokens", "input_tokens", "input_length", "input_len", "prompt_len", "ContextTokens"),
        *("request_tokens", "num_prefill_tokens", "prompt_token_count", "input_token_count", "tokens_prompt", "isl"),
    ),
    "output": (
        *("completion_tokens", "output_tokens", "output_length", "output_len", "GeneratedTokens", "response_tokens"),
        *("num_decode_tokens", "output_token_count", "tokens_completion", "osl"),
    ),
    # Anthropic's input_tokens leaves these two out.
    "cache_read": ("cache_read_input_tokens",),
    "cache_write": ("cache_creation_input_tokens",),
    "cap": ("max_completion_tokens", "max_output_tokens", "max_tokens"),
    "time": (
        *("timestamp", "timestamp_ms", "timestamp_s", "start_time", "started_at", "arrival_time", "arrived_at"),
        *("ts", "created_at", "created", "datetime", *VAGUE_TIMES),
    ),
    "hashes": ("hash_ids",),
    "prompt": ("messages", "conversations", "conversation", "prompt", "text", "input"),
    "answer": ("choices", "completion", "output"),
    "system": ("system", "instructions", "instruction"),
    "tools": ("tools",),
}
COUNTS_OR_TEXT = {"input": "input", "prompt": "input", "output": "output", "completion": "output"}
LISTS = ("messages", "conversations", "conversation")
WRAPPERS = ("body", "request", "response", "usage")  # JSON objects whose keys count as columns


def _plain(name: object) -> str:
    """Drop a name's case, spaces and punctuation, so that `usage.prompt_tokens` and `Prompt Tokens` are equal."""
    return re.sub(r"[^a-z0-9]", "", str(name).lower().rpartition("usage.")[2])


_MEANINGS = {_plain(name): (meaning, rank) for meaning, names in NAMES.items() for rank, name in enumerate(names)}


def meaning_of(name: object) -> str | None:
    return _MEANINGS.get(_plain(name), (None, 0))[0]


def rank_of(name: object) -> int:
    return _MEANINGS[_plain(name)][1]
