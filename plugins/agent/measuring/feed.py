"""The requests of each run, where rentbench chooses them in place of the client, and what became of them.

This needs only a workload, a pool and a server, so it works on any machine.
"""

import json
import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from ...plugin_utils.protocol.traffic import TEXT_BLOCK_TOKENS, Pool, PooledRequest, block_tokens, evenly
from ...plugin_utils.records.record import Sent
from ...plugin_utils.records.timings import Timings
from ...plugin_utils.records.workload import Workload
from ...plugin_utils.search.schedule import PlannedRun
from .tokenizing import Tokenized

Tokenize = Callable[[Sequence[PooledRequest]], Sequence[Tokenized]]

ORDER_SEED = 0
LONGEST_GAP = 15  # between random arrivals, in mean gaps


class UnsendableError(Exception):
    """The server can take too few of the prompts."""


@dataclass(frozen=True, repr=False)
class RunRequests:
    """Those of one run, in the order of sending."""

    requests: Sequence[PooledRequest]
    block_tokens: int
    left_out: int = 0
    private: bool = False

    def write(self, path: Path) -> None:
        """In the client's `custom` form for text, and otherwise as a trace. A trace has new tokens at every writing."""
        ids: dict[int, int] = defaultdict(_new_id)
        path.touch(0o600)
        with path.open("w", encoding="utf-8") as file:
            for one in self.requests:
                line = (
                    {"prompt": one.prompt.text, "output_tokens": one.output_len}
                    if one.prompt
                    else self._traced(one, ids)
                )
                print(json.dumps(line), file=file)

    def _traced(self, one: PooledRequest, ids: dict[int, int]) -> dict[str, object]:
        """The client cuts a prompt that has too few hashes, and says nothing."""
        own = (_new_id() for _ in range(math.ceil(one.input_len / self.block_tokens) - len(one.blocks)))
        hashes = [*(ids[block] for block in one.blocks), *own]
        return {
            "timestamp": one.at_s,
            "input_length": one.input_len,
            "output_length": one.output_len,
            "hash_ids": hashes,
        }

    def sent(self, timings: Timings) -> Sent:
        answered = [one for one, ms in zip(self.requests, timings["e2el_ms"], strict=False) if ms is not None]
        seen, shared = set[int](), 0
        for one in self.requests:
            shared += min(one.input_len, self.block_tokens * len(seen.intersection(one.blocks)))
            seen.update(one.blocks)
        return Sent(
            input_tokens=sum(one.input_len for one in answered),
            output_tokens=sum(one.output_len for one in answered),
            shared_tokens=shared,
            left_out=self.left_out,
        )


def _new_id() -> int:
    return random.getrandbits(62)


def longest_gap_s(run: PlannedRun, batch: RunRequests | None) -> float:
    """How long the servers may have nothing to do, between two arrivals."""
    if run.rate == "recorded":
        return max((b.at_s - a.at_s for a, b in pairwise(batch.requests if batch else ())), default=0)
    return LONGEST_GAP / run.rate if run.rate else 0


class Feed:
    def __init__(self, workload: Workload, pool: Pool | None, tokenize: Tokenize) -> None:
        self._workload, self._pool = workload, pool.requests if pool else []
        self._tokenize = tokenize
        self._tokenized: list[Tokenized] = []

    def requests(self, run: PlannedRun) -> RunRequests:
        """The same for every run of this size, on any machine."""
        count, replay = run.num_prompts, run.rate == "recorded"
        if self._workload.has_prompts:
            made = self._of_prompts(count, replay=replay)
        else:
            made = RunRequests(self.first(count), block_tokens(self._workload))
        # Requests with one prefix are neighbours in a pool, and would arrive together.
        shuffled = random.Random(ORDER_SEED).sample(made.requests, len(made.requests))
        return made if replay else replace(made, requests=shuffled)

    def first(self, count: int) -> list[PooledRequest]:
        """Before any is tokenized or left out. A run's requests are the start of every larger run's."""
        if self._workload.traffic:
            return [self._pooled(place) for place in range(count)]
        if self._workload.prefix_len:
            lengths, prefixes = (self._workload.prompt_len, self._workload.output_len), self._workload.prefixes
            return [PooledRequest(*lengths, blocks=[place % prefixes]) for place in range(count)]
        inputs = evenly(*self._workload.input_bounds, count)
        return list(map(PooledRequest, inputs, evenly(*self._workload.output_bounds, count, output=True)))

    def _pooled(self, place: int) -> PooledRequest:
        """A run that outlasts the pool goes round again, with prompts that share nothing with the last round's."""
        lap, index = divmod(place, len(self._pool))
        one = self._pool[index]
        blocks = [block + (lap << 32) for block in one.blocks]
        return replace(one, blocks=blocks, prompt=one.prompt.marked(lap) if one.prompt and lap else one.prompt)

    def _of_prompts(self, count: int, *, replay: bool) -> RunRequests:
        """A sample is filled up for each request that is left out. The client replays only lengths and prefixes."""
        usable: list[PooledRequest] = []
        taken, longest = 0, self._workload.longest
        while missing := count - (taken if replay else len(usable)):
            new = [self._pooled(place) for place in range(len(self._tokenized), taken + missing)]
            self._tokenized += self._tokenize(new)
            found = (one for one in self._tokenized[taken : taken + missing] if isinstance(one, PooledRequest))
            usable += (one for one in found if one.input_len + one.output_len <= longest)
            taken += missing
            refusals = [one for one in self._tokenized[:taken] if isinstance(one, str)]
            if 2 * len(refusals) > taken >= min(count, 20):
                raise UnsendableError(
                    f"The server cannot tokenize {len(refusals)} of {taken} prompts ({refusals[0]}). Messages need a"
                    " model with a chat template that accepts their roles. Otherwise give plain prompts, or lengths."
                )
            if len(usable) < (1 if replay else taken // len(self._pool)):
                raise UnsendableError(
                    f"Every request exceeds the context of {longest:,} tokens. Raise --max-model-len."
                )
        sent = [replace(one, prompt=None) for one in usable] if replay else usable
        return RunRequests(sent, TEXT_BLOCK_TOKENS, left_out=taken - len(usable), private=True)
