"""The stand-in's model and scheduler. A word is a token, as in the stand-in hub's tokenizer."""

import asyncio
import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from . import knobs

_BLOCK = 16
_TOKEN_BYTES = 2**16  # of KV cache
_CHUNKS = 8  # of one response: a chunk for each token would cost more CPU than the tests have
_ANSWERS = {
    "capital of france": "Paris",
    "capital of japan": "Tokyo",
    "opposite of hot": "cold",
    "wednesday": "Thursday",
}
_COUNTERS = (
    "prompt_tokens",
    "generation_tokens",
    "num_preemptions",
    "prefix_cache_queries",
    "prefix_cache_hits",
    "external_prefix_cache_queries",
    "external_prefix_cache_hits",
)


@dataclass(frozen=True)
class Request:
    prompt: list[str]
    max_tokens: int
    ignore_eos: bool
    salt: str | None
    prefilled: bool = False  # by another engine


def answer(question: str) -> list[str] | None:
    if terms := re.search(r"(\d+) ?(\+|plus|\*|times) ?(\d+)", question):
        a, b = int(terms[1]), int(terms[3])
        return [str(a + b if terms[2] in ("+", "plus") else a * b)]
    return next((reply.split() for asked, reply in _ANSWERS.items() if re.search(asked, question.lower())), None)


def _is_held() -> bool:
    """Say whether the client that `hold_at` waits for is running."""
    concurrency = knobs.read().hold_at
    if concurrency is None:
        return False
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if f"\0--max-concurrency\0{concurrency}\0".encode() in path.read_bytes():
                return True
    return False


class Engine:
    def __init__(self, model: str, tp: int, prefix_caching: bool) -> None:
        settings = knobs.read()
        self.model, self.kv_cache_tokens = model, settings.kv_cache_tokens
        self._slots = asyncio.Semaphore(settings.capacity_by_tp.get(str(tp), settings.capacity))
        self._prefix_caching = prefix_caching
        self._blocks: set[int] = set()
        self._counts: Counter[str] = Counter()
        self._gate = asyncio.Lock()  # only the first of the requests that are held looks for the end of that

    def _look_up(self, request: Request) -> None:
        block = hash(request.salt)
        self._counts["prefix_cache_queries"] += len(request.prompt)
        for end in range(_BLOCK, len(request.prompt), _BLOCK):
            block = hash((block, *request.prompt[end - _BLOCK : end]))
            self._counts["prefix_cache_hits"] += _BLOCK * (block in self._blocks)
            self._blocks.add(block)
        if len(self._blocks) * _BLOCK > self.kv_cache_tokens:
            self._blocks.clear()

    async def _misbehave(self, settings: knobs.Knobs) -> None:
        self._counts["started"] += 1
        overloaded = settings.die_above is not None and self._counts["running"] > settings.die_above
        if overloaded or (settings.die_after is not None and self._counts["started"] > settings.die_after):
            print("ERROR EngineDeadError: EngineCore encountered an issue.", flush=True)
            os._exit(1)
        if settings.hang_after is not None and self._counts["started"] > settings.hang_after:
            await asyncio.Event().wait()
        if settings.hold_at is not None:
            await self._hold()

    async def _hold(self) -> None:
        async with self._gate:
            if _is_held():
                knobs.record("hold", concurrency=knobs.read().hold_at)
            while _is_held():
                await asyncio.sleep(0.1)

    async def generate(self, request: Request) -> AsyncIterator[list[str]]:
        settings = knobs.read()
        if settings.records_lengths:
            knobs.record("request", lengths=[len(request.prompt), request.max_tokens])
        is_muddled = settings.nonsense or self._counts["running"] > (settings.nonsense_above or float("inf"))
        known = None if request.ignore_eos or is_muddled else answer(" ".join(request.prompt[-100:]))
        words = known or ["w7"] * max(1, int(request.max_tokens * settings.output_share))
        step = -(-len(words) // _CHUNKS)
        chunks = [words[:1], *(words[at : at + step] for at in range(1, len(words), step))]
        self._counts["waiting"] += 1
        async with self._slots:
            held = Counter(running=1, held_tokens=len(request.prompt) + len(words))
            self._counts["waiting"] -= 1
            self._counts.update(held)
            try:
                await self._misbehave(settings)
                if self._prefix_caching:
                    self._look_up(request)
                self._counts["prompt_tokens"] += len(request.prompt)
                is_handed_over = request.prefilled and not settings.recomputes
                self._counts["external_prefix_cache_hits" if is_handed_over else "computed"] += len(request.prompt)
                if is_handed_over:
                    size = _TOKEN_BYTES * len(request.prompt)
                    nanoseconds = round(8 * size / settings.transfer_gbit_s)
                    self._counts.update(transfers=1, transfer_bytes=size, transfer_ns=nanoseconds)
                for chunk in chunks:
                    await asyncio.sleep(settings.token_seconds * len(chunk))
                    self._counts["first_tokens"] += chunk is chunks[0]
                    self._counts["generation_tokens"] += len(chunk)
                    yield chunk
                self._counts["length" if len(words) == request.max_tokens else "stop"] += 1
            finally:
                self._counts.subtract(held)

    def metrics(self) -> str:
        labels = f'engine="0",model_name={json.dumps(self.model)}'
        counts = self._counts
        cache = f'block_size="{_BLOCK}",engine="0",kv_cache_size_tokens="{self.kv_cache_tokens}"'
        families = {
            **{f"{name}_total": {labels: counts[name]} for name in _COUNTERS},
            "request_success_total": {f'{labels},finished_reason="{why}"': counts[why] for why in ("stop", "length")},
            "time_to_first_token_seconds_count": {labels: counts["first_tokens"]},
            "prompt_tokens_by_source_total": {f'{labels},source="local_compute"': counts["computed"]},
            "nixl_bytes_transferred_count": {labels: counts["transfers"]},
            "nixl_bytes_transferred_sum": {labels: counts["transfer_bytes"]},
            "nixl_xfer_time_seconds_sum": {labels: counts["transfer_ns"] / 1e9},
            "num_requests_running": {labels: counts["running"]},
            "num_requests_waiting": {labels: counts["waiting"]},
            "kv_cache_usage_perc": {labels: min(1, counts["held_tokens"] / self.kv_cache_tokens)},
            "cache_config_info": {cache: 1},
        }
        lines = []
        for name, samples in families.items():
            lines.append(f"# TYPE vllm:{name} {'counter' if name.endswith('_total') else 'gauge'}\n")
            lines += [f"vllm:{name}{{{tags}}} {float(value)}\n" for tags, value in samples.items()]
        return "".join(lines)
