"""A stand-in for a paid API or a gateway, on loopback. The load comes from vLLM's real client."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rentbench.endpoint import downloads
from support import engine

# The fields of OpenAI's chat API that a benchmark might send. It answers any other with 400.
OPENAI_FIELDS = {"model", "messages", "max_completion_tokens", "stream", "stream_options", "temperature"}
OPENAI_KEY = "sk-only-for-openai"
TEMPLATE_TOKENS = 7
CHUNK = b'data: {"choices": [{"delta": {"content": "so "}}]}\n\n'


@dataclass
class Api:
    url: str = ""
    key: str | None = "sk-proj-5f2a;9c1,e7d4b8"
    model: str = "vendor/chat:latest"
    fields: set = field(default_factory=lambda: set(OPENAI_FIELDS))
    slots: int = 10_000  # further requests get 429
    token_s: float = 0.001
    output_share: float = 1
    streamed_tokens_per_word: int = 1  # as if streamed prompts met another tokenizer
    others_share: float | None = None  # with metrics: what they count besides each token
    context: int = 10**9  # longer prompts get 400, with a message that quotes them
    states_context: bool = False
    hangs_after: int = 10**9  # streamed requests
    dies_after: int = 10**9  # likewise. It then closes every connection without a word.
    breaks_every: int = 10**9  # such streams end in an error event, near their end
    hidden_share: float = 0  # of each answer, which is counted and not streamed
    buffers: bool = False  # each answer is sent when it is complete
    limit_field: str = "max_completion_tokens"  # without it, an answer has 50 tokens
    moved_to: str = ""  # the URL to which it redirects
    moves_every: int = 0  # such streams are redirected. With 0, every request is.
    headers_seen: list = field(default_factory=list)  # of each request
    stream_requests: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    steps: int = 0
    streamed: list = field(default_factory=list)
    in_flight: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    closed: threading.Event = field(default_factory=threading.Event)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, content, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

    def do_GET(self):
        api = self.server.api
        api.headers_seen.append(self.headers)
        if self.path == "/v1/models":
            return self.reply(
                200, {"data": [{"id": api.model, "max_model_len": api.context if api.states_context else None}]}
            )
        if self.path != "/metrics" or api.others_share is None:
            return self.reply(404, "<html>")
        counters = {"prompt": api.prompt_tokens, "generation": api.output_tokens}
        lines = [
            f'sglang:{name}_tokens_total{{is_streaming="{flag}"}} {tokens * (1 + api.others_share) / 2}\n'
            for name, tokens in counters.items()
            for flag in ("true", "false")
        ]
        lines.append(f'sglang:realtime_tokens_total{{mode="decode",tp_rank="0"}} {api.steps}\n')
        return self.reply(200, "".join(lines))

    def do_POST(self):
        api, body = self.server.api, json.loads(self.rfile.read(int(self.headers["content-length"])))
        with api.lock:
            api.headers_seen.append(self.headers)
            api.stream_requests += bool(body.get("stream"))
            is_moved = not api.moves_every or (body.get("stream") and api.stream_requests % api.moves_every == 0)
        if len(api.streamed) > api.dies_after:
            return None
        if api.moved_to and is_moved:
            return self.reply(307, "", location=api.moved_to + self.path)
        if api.key and self.headers["authorization"] != f"Bearer {api.key}":
            return self.reply(401, {"error": f"Incorrect API key provided: {self.headers['authorization']}"})
        if self.path != "/v1/chat/completions" or body["model"] != api.model:
            return self.reply(404, {"error": "Not found"})
        if unknown := body.keys() - api.fields:
            return self.reply(400, {"error": f"Unrecognized request argument supplied: {unknown}"})
        if len(json.dumps(body["messages"]).split()) > api.context:
            return self.reply(400, {"error": f"Too long: {body['messages']}"})
        with api.lock:
            if admitted := api.in_flight < api.slots:
                api.in_flight += 1
        if not admitted:
            return self.reply(
                429, {"error": f"Too many requests for {api.key} {self.headers['x-team']}"}, retry_after="0"
            )
        with contextlib.suppress(ConnectionError):
            return self.generate(api, body)

    def generate(self, api, body):
        content, streams = body["messages"][-1]["content"], body.get("stream")
        text = content[0]["text"] if streams else content
        prompt = TEMPLATE_TOKENS + len(text.split()) * (api.streamed_tokens_per_word if streams else 1)
        output = int(body.get(api.limit_field, 50) * api.output_share) if streams else 2
        try:
            if streams:
                self.stream(api, text, output)
        finally:
            with api.lock:
                api.prompt_tokens += prompt
                api.output_tokens += output
                api.in_flight -= 1
        usage = {"prompt_tokens": prompt, "completion_tokens": output}
        if streams:
            self.wfile.write(f"data: {json.dumps({'choices': [], 'usage': usage})}\n\ndata: [DONE]\n\n".encode())
        else:
            self.reply(200, {"choices": [{"message": {"content": "Paris, cold, Thursday, Tokyo"}}], "usage": usage})

    def stream(self, api, text, output):
        with api.lock:
            api.streamed.append(text)
            number = len(api.streamed)
        if number > api.hangs_after:
            api.closed.wait()
        self.reply(200, "")
        for made in range(output):
            if number % api.breaks_every == 0 and made >= 0.85 * output:
                self.wfile.write(b'data: {"error": {"message": "The upstream failed."}}\n\ndata: [DONE]\n\n')
                raise ConnectionAbortedError
            if len(api.streamed) > api.dies_after:
                raise ConnectionAbortedError
            time.sleep(api.token_s)
            api.steps += 1
            if made >= api.hidden_share * output and not api.buffers:
                self.wfile.write(CHUNK)
        if api.buffers:
            self.wfile.write(CHUNK * output)


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


@pytest.fixture
def start_api(project, monkeypatch):
    """Also gives the project the key, and the client in the cache where rentbench looks for it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    downloads.client_path().parent.mkdir(parents=True)
    downloads.client_path().symlink_to(engine.rust_client())
    project.env |= {"MY_KEY": Api.key, "OPENAI_API_KEY": OPENAI_KEY, "HF_HUB_OFFLINE": "1"}
    with contextlib.ExitStack() as stack:

        def start(tls=None, **knobs):
            server = stack.enter_context(Server(("127.0.0.1", 0), Handler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.api = Api(f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}", **knobs)
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            stack.callback(server.shutdown)
            stack.callback(server.api.closed.set)
            return server.api

        yield start
