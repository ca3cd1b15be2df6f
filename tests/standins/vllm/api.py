"""As much of vLLM's HTTP interface as rentbench and the benchmark client use."""

import asyncio
import contextlib
import json
from http import HTTPStatus
from typing import Any

from . import __version__, knobs
from .engine import Engine, Request

Json = dict[str, Any]
_HANDOVER = {"do_remote_prefill": True, "do_remote_decode": False, "remote_engine_id": "0", "remote_block_ids": [[1]]}


def _words(body: Json) -> list[str]:
    if "messages" in body:
        contents = [message["content"] for message in body["messages"]]
        texts = [text if isinstance(text, str) else " ".join(part["text"] for part in text) for text in contents]
        return " ".join(texts).split()
    prompt = body["prompt"]
    return prompt.split() if isinstance(prompt, str) else [f"w{token}" for token in prompt]


def _token(word: str) -> int:
    return int(word[1:]) if word[0] == "w" and word[1:].isdigit() else 0


def _head(status: int, kind: str, framing: str) -> bytes:
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: {kind}\r\n{framing}\r\n\r\n".encode()


def _reply(content: Json | str, status: int = 200) -> bytes:
    text, kind = (content, "text/plain") if isinstance(content, str) else (json.dumps(content), "application/json")
    return _head(status, kind, f"Content-Length: {len(text.encode())}") + text.encode()


def _error(status: int, message: str) -> bytes:
    return _reply({"error": {"message": message, "code": status}}, status)


def _event(data: Json | str) -> bytes:
    line = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


class Api:
    def __init__(self, engine: Engine, root: str, max_model_len: int) -> None:
        self._engine, self._root, self._max_model_len = engine, root, max_model_len

    async def connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = dict(line.lower().split(": ", 1) for line in lines if ": " in line)
                body = json.loads(await reader.readexactly(int(headers.get("content-length", 0))) or "{}")
                _, path, version = first.split()
                if path in ("/v1/completions", "/v1/chat/completions"):
                    if session := headers.get("x-session-id"):
                        knobs.record("turn", session=session)
                    await self._complete(body, writer)
                else:
                    writer.write(self._look_up(path, body))
                await writer.drain()
                if version == "HTTP/1.0" or headers.get("connection") == "close":
                    return

    def _look_up(self, path: str, body: Json) -> bytes:
        limit = {"max_model_len": self._max_model_len}
        match path:
            case "/health":
                return _reply("")
            case "/version":
                return _reply({"version": __version__})
            case "/metrics":
                return _reply(self._engine.metrics())
            case "/v1/models":
                return _reply({"object": "list", "data": [{"id": self._engine.model, "root": self._root, **limit}]})
            case "/tokenize":
                tokens = [_token(word) for word in _words(body)]
                return _reply({"count": len(tokens), "tokens": tokens, **limit})
            case "/detokenize":
                return _reply({"prompt": " ".join(f"w{token}" for token in body["tokens"])})
        return _reply({"detail": "Not Found"}, 404)

    async def _complete(self, body: Json, writer: asyncio.StreamWriter) -> None:
        length = body.get("max_completion_tokens") or body.get("max_tokens") or 16
        prefilled = bool((body.get("kv_transfer_params") or {}).get("do_remote_prefill"))
        request = Request(_words(body), length, bool(body.get("ignore_eos")), body.get("cache_salt"), prefilled)
        if body.get("model", self._engine.model) != self._engine.model:
            writer.write(_error(404, f"The model `{body['model']}` does not exist."))
        elif len(request.prompt) + length > self._max_model_len:
            writer.write(_error(400, f"This model's maximum context length is {self._max_model_len} tokens."))
        else:
            await self._generate(request, "messages" in body, bool(body.get("stream")), writer)

    async def _generate(self, request: Request, chat: bool, stream: bool, writer: asyncio.StreamWriter) -> None:
        def choices(words: list[str], finish_reason: str | None = None) -> Json:
            text = "".join(f" {word}" for word in words)
            content = {"delta" if stream else "message": {"role": "assistant", "content": text}}
            choice = {"index": 0, "finish_reason": finish_reason, **(content if chat else {"text": text})}
            return {"model": self._engine.model, "choices": [choice]}

        if stream:
            writer.write(_head(200, "text/event-stream", "Transfer-Encoding: chunked"))
        output: list[str] = []
        async with contextlib.aclosing(self._engine.generate(request)) as chunks:
            async for words in chunks:
                output += words
                if stream:
                    writer.write(_event(choices(words)))
                    await writer.drain()
        prompt, completion = len(request.prompt), len(output)
        usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        if stream:
            writer.write(_event({"choices": [], "usage": usage}) + _event("[DONE]") + b"0\r\n\r\n")
        else:
            finish_reason = "length" if completion == request.max_tokens else "stop"
            handover = {"kv_transfer_params": _HANDOVER} if "kv_producer" in knobs.flag("--kv-transfer-config") else {}
            writer.write(_reply({**choices(output, finish_reason), "usage": usage, **handover}))
