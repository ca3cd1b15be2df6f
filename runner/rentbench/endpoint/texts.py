"""Users' prompts for a server that cannot be asked to tokenize them. Their lengths are estimated from their size."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from ..plugins.agent.measuring.feed import RunRequests
from ..plugins.agent.measuring.tokenizing import blocks_of
from ..plugins.plugin_utils.config.traffic.prompts import BYTES_PER_TOKEN, as_text
from ..plugins.plugin_utils.protocol.traffic import TEXT_BLOCK_TOKENS, PooledRequest, Prompt

MARK_DIGITS = 7


def estimated(requests: Sequence[PooledRequest]) -> list[PooledRequest]:
    """Estimate the lengths of requests. The client sends only plain text, so a request's messages become one."""
    return [_estimated(one, one.prompt or Prompt()) for one in requests]


def _estimated(request: PooledRequest, prompt: Prompt) -> PooledRequest:
    text = as_text(prompt)
    return replace(
        request,
        input_len=_tokens(text),
        output_len=request.output_len or _tokens(prompt.answer),
        blocks=blocks_of(text.encode(), TEXT_BLOCK_TOKENS * BYTES_PER_TOKEN),
        prompt=Prompt(text),
    )


def _tokens(text: str) -> int:
    return max(1, math.ceil(len(text.encode()) / BYTES_PER_TOKEN))


def marked(batch: RunRequests) -> RunRequests:
    """Put a new number before all of a run's prompts, since such a server may ignore cache_salt."""
    mark = random.randrange(10**MARK_DIGITS)
    return replace(
        batch, requests=[replace(one, prompt=one.prompt and one.prompt.marked(mark)) for one in batch.requests]
    )
