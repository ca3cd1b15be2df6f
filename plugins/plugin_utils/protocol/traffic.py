"""The requests of a traffic file on their way to a host. Prompts are in a `Pool`, and in no other message or file."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from ..records.keys import digest
from ..records.workload import TimeUnit, Workload

PLAIN_BLOCK_TOKENS = 512  # for one hash, where requests share nothing
TEXT_BLOCK_TOKENS = 16  # where a host has tokenized prompts
_GOLDEN, _SILVER = (math.sqrt(5) - 1) / 2, math.sqrt(2) - 1

Where = tuple[tuple[str, str], ...]  # a column and a value; a row must have one of the values for each column


@dataclass(frozen=True)
class TrafficSource:
    """How the controller makes a pool from a file."""

    path: str
    time_unit: TimeUnit | None = None
    block_tokens: int | None = None
    output_len: tuple[int, int] | None = None  # the least and the most, in place of the file's
    context: int | None = None
    replayed: int | None = None  # requests from the start, with their times; None for a sample
    content: str = ""  # the hash that the plan found
    where: Where = ()

    @property
    def name(self) -> str:
        """Of the pool's file on a host."""
        return f"{digest(self.content, self.replayed)}.json"


@dataclass(frozen=True, repr=False)
class Prompt:
    """Either text or messages."""

    text: str = ""
    messages: list[dict[str, Any]] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    answer: str = ""

    @property
    def as_chat(self) -> list[dict[str, Any]]:
        return self.messages or [{"role": "user", "content": self.text}]

    def marked(self, mark: int) -> "Prompt":
        """With a number before it, so that it shares a prefix only with prompts that have the same number."""
        if not self.messages:
            return replace(self, text=f"{mark} {self.text}")
        first, *others = self.messages
        return replace(self, messages=[first | {"content": f"{mark} {first['content']}"}, *others])


@dataclass(frozen=True)
class PooledRequest:
    input_len: int  # 0 until a prompt is tokenized
    output_len: int  # 0 where it is that of the prompt's answer
    at_s: float = 0
    blocks: list[int] = field(default_factory=list)  # its first ones, by numbers that other requests may have too
    prompt: Prompt | None = None
    cut: int = 0  # the tokens taken off its answer, so that it ends with its run


class Pool(BaseModel, hide_input_in_errors=True):
    """A run of n requests sends the first n."""

    requests: list[PooledRequest]


def block_tokens(workload: Workload) -> int:
    """Return the tokens that one hash stands for. A repeated prefix is one block."""
    return workload.traffic.block_tokens if workload.traffic else workload.prefix_len or PLAIN_BLOCK_TOKENS


def evenly(least: int, most: int, count: int, *, output: bool = False) -> list[int]:
    """Lengths of which every beginning covers the range evenly. Those for outputs are unrelated to those for inputs."""
    step = _SILVER if output else _GOLDEN
    return [least + int((0.5 + place * step) % 1 * (most - least + 1)) for place in range(count)]
