"""Users' prompts as the served model reads them, by the server's own tokenizer and chat template."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from ...plugin_utils.protocol.traffic import TEXT_BLOCK_TOKENS, PooledRequest, Prompt
from .target import Engine, EngineError, NoAnswerError

Tokenized = PooledRequest | str  # or the status with which the server refused it

THREADS = 16


def blocks_of(tokens: Sequence[int], size: int) -> list[int]:
    """A number for each whole block, which two prompts have in common only if they are equal up to its end."""
    blocks = [0]
    for start in range(0, len(tokens) - size + 1, size):
        blocks.append(hash((blocks[-1], *tokens[start : start + size])))
    return blocks[1:]


@dataclass(frozen=True)
class Tokenizer:
    engine: Engine
    timeout_s: float

    def each(self, requests: Sequence[PooledRequest]) -> list[Tokenized]:
        with ThreadPoolExecutor(THREADS) as threads:
            return list(threads.map(self._or_status, requests))

    def _or_status(self, request: PooledRequest) -> Tokenized:
        """The body of a refusal can quote the prompt."""
        try:
            return self._tokenized(request, request.prompt or Prompt())
        except NoAnswerError:
            raise
        except EngineError as error:
            return str(error).partition(" from ")[0]

    def _tokenized(self, request: PooledRequest, prompt: Prompt) -> PooledRequest:
        """The client sends only plain text, so messages become the text that their template makes of them."""
        if prompt.messages:
            tokens = self._ask("/tokenize", messages=prompt.messages, tools=prompt.tools or None)["tokens"]
            text = self._ask("/detokenize", tokens=tokens)["prompt"]
        else:
            text, tokens = prompt.text, self._ask("/tokenize", prompt=prompt.text)["tokens"]
        output_len = (
            request.output_len or self._ask("/tokenize", prompt=prompt.answer, add_special_tokens=False)["count"]
        )
        blocks = blocks_of(tokens, TEXT_BLOCK_TOKENS)
        return replace(
            request, input_len=len(tokens), output_len=max(1, output_len), blocks=blocks, prompt=Prompt(text)
        )

    def _ask(self, path: str, **body: object) -> Any:
        return json.loads(self.engine._request(path, body | {"model": self.engine.model}, self.timeout_s))
