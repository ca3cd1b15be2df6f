"""A stand-in for the Hugging Face hub on loopback. Every repository exists, and holds a tiny model.

with hub.serve() as models:  # and download with HF_ENDPOINT=models.url
    models.rate_limits = 2
"""

import contextlib
import hashlib
import json
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

WEIGHTS = "model.safetensors"
_SPECIAL = ("<unk>", "<s>", "</s>")
_VOCABULARY = 65536  # the client draws prompts from about as many as there are words, and repeats are cache hits
_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 1024,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "vocab_size": _VOCABULARY,
    "max_position_embeddings": 131072,
}
_AS_WRITTEN = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
_TOKENIZER = {
    "version": "1.0",
    "added_tokens": [{"id": at, "content": word, "special": True, **_AS_WRITTEN} for at, word in enumerate(_SPECIAL)],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {
        "type": "WordLevel",
        "unk_token": "<unk>",
        "vocab": {_SPECIAL[at] if at < len(_SPECIAL) else f"w{at}": at for at in range(_VOCABULARY)},
    },
}
_TOKENIZER_FILE = json.dumps(_TOKENIZER).encode()
_TOKENIZER_CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "chat_template": "{% for message in messages %}{{ message.content }} {% endfor %}",
}
_ROUTES = {
    "file": r"/(?P<repo>.+?)/resolve/[^/]+/(?P<name>.+)",
    "tree": r"/api/models/(?P<repo>.+?)/tree/.+",
    "access": r"/api/models/(?P<repo>.+?)/auth-check",
    "info": r"/api/models/(?P<repo>.+?)(/revision/.+)?",
}


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    range: str | None
    authorized: bool
    status: int


@dataclass
class Hub:
    """The knobs may be turned while it serves."""

    url: str = ""
    weights_bytes: int = 2**20
    sizes: dict[str, int] = field(default_factory=dict)  # of particular repositories' weights
    configs: dict[str, dict[str, Any]] = field(default_factory=dict)  # what their config.json has besides
    repositories: dict[str, dict[str, bytes]] = field(default_factory=dict)  # those that hold other files
    missing: set[str] = field(default_factory=set)
    gated: set[str] = field(default_factory=set)  # as on the real hub, these describe themselves to anyone
    token: str = ""  # opens the gated ones
    rate_limits: int = 0  # so many of the next requests get 429
    cuts: int = 0  # so many of the next downloads of weights stop half-way
    stalled: set[str] = field(default_factory=set)  # repositories whose weights are not sent for as long as listed
    requests: list[Seen] = field(default_factory=list)

    def files(self, repo: str) -> dict[str, bytes]:
        if repo in self.repositories:
            return self.repositories[repo]
        config = {**_CONFIG, **self.configs.get(repo, {})}
        return {
            "config.json": json.dumps(config).encode(),
            "tokenizer.json": _TOKENIZER_FILE,
            "tokenizer_config.json": json.dumps(_TOKENIZER_CONFIG).encode(),
            WEIGHTS: bytes(self.sizes.get(repo, self.weights_bytes)),
        }

    def revision(self, repo: str) -> str:
        return hashlib.sha1(repo.encode()).hexdigest()

    def downloads(self, repo: str) -> list[Seen]:
        """The requests that were sent some of the repository's weights."""
        path = re.compile(f"/{re.escape(repo)}/resolve/.*/{WEIGHTS}")
        return [seen for seen in self.requests if seen.method == "GET" and seen.status < 300 and path.match(seen.path)]


def _blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    hub: Hub
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: object) -> None:
        """Requests go to `Hub.requests` instead."""

    def _send(self, status: int, body: Any, headers: dict[str, str] | None = None, cut: bool = False) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.hub.requests.append(
            Seen(self.command, unquote(self.path), self.headers["Range"], "Authorization" in self.headers, status)
        )
        self.send_response(status)
        for name, value in {"Content-Length": str(len(data)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection |= cut
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(data[: len(data) // 2] if cut else data)

    def _refuse(self, status: int, code: str, message: str) -> None:
        self._send(status, {"error": message}, {"X-Error-Code": code, "X-Error-Message": message})

    def _send_file(self, repo: str, name: str) -> None:
        data = self.hub.files(repo).get(name)
        if data is None:
            return self._refuse(404, "EntryNotFound", "Entry not found")
        headers = {"X-Repo-Commit": self.hub.revision(repo), "ETag": f'"{_blob_id(data)}"', "Accept-Ranges": "bytes"}
        cut = self.command == "GET" and name == WEIGHTS and self.hub.cuts > 0
        self.hub.cuts -= cut
        while self.command == "GET" and name == WEIGHTS and repo in self.hub.stalled:
            time.sleep(0.1)
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            return self._send(206, data[first : last + 1], headers, cut)
        return self._send(200, data, headers, cut)

    def _describe(self, repo: str, route: str) -> None:
        blobs = [(name, len(data), _blob_id(data)) for name, data in self.hub.files(repo).items()]
        if route == "tree":
            self._send(200, [{"type": "file", "path": name, "size": size, "oid": oid} for name, size, oid in blobs])
        else:
            siblings = [{"rfilename": name, "size": size, "blobId": oid} for name, size, oid in blobs]
            gated = "manual" if repo in self.hub.gated else False
            self._send(200, {"id": repo, "sha": self.hub.revision(repo), "gated": gated, "siblings": siblings})

    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path)
        matches = ((route, re.fullmatch(pattern, path)) for route, pattern in _ROUTES.items())
        route, found = next((match for match in matches if match[1]), ("", None))
        admitted = self.headers["Authorization"] == f"Bearer {self.hub.token}"
        if self.hub.rate_limits > 0:
            self.hub.rate_limits -= 1
            self._send(429, {"error": "Too Many Requests"}, {"Retry-After": "1"})
        elif not found or found["repo"] in self.hub.missing:
            self._refuse(404, "RepoNotFound", "Repository not found")
        elif route in ("file", "access") and found["repo"] in self.hub.gated and not admitted:
            self._refuse(401, "GatedRepo", f"Access to model {found['repo']} is restricted. Please log in.")
        elif route == "file":
            self._send_file(found["repo"], found["name"])
        else:
            self._describe(found["repo"], route)

    def do_HEAD(self) -> None:
        self.do_GET()


@contextlib.contextmanager
def serve(address: str = "127.0.0.1", namespace: Any = contextlib.nullcontext, **knobs: Any) -> Iterator[Hub]:
    hub = Hub(**knobs)
    with namespace():
        server = ThreadingHTTPServer((address, 0), type("Handler", (_Handler,), {"hub": hub}))
    with server:
        hub.url = f"http://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.stalled = set()
            server.shutdown()
