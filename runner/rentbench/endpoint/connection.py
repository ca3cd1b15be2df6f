"""rentbench's own requests to the server: with the key, within the allowance, and patient with a rate limit."""

import socket
import ssl
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

import httpx2

from ..plugins.agent.measuring.target import EngineError, NoAnswerError
from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.config import flags
from ..plugins.plugin_utils.text import one_line
from .access import Key, stated_headers
from .address import Address, Route
from .allowance import TEMPLATE_ALLOWANCE, Allowance, Tokens

TIMEOUT_S = 30  # for a request that generates nothing
RETRY_AFTER_S = (1, 4, 15, 45)  # where a 429 does not say
LONGEST_WAIT_S = 60


class RefusedError(EngineError):
    def __init__(self, status: int, message: str, retry_after: str = "") -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


@dataclass(frozen=True)
class Completion:
    text: str
    prompt_tokens: int | None  # by the server's count


class Connection:
    """It uses no proxy, and follows no redirect. The load is sent with its `headers` and `tls` too."""

    def __init__(
        self, address: Address, key: Key, client_args: flags.Flags, allowance: Allowance, stopping: threading.Event
    ) -> None:
        self.address, self.key, self.allowance, self._stopping = address, key, allowance, stopping
        self.headers = ({"authorization": f"Bearer {key.value}"} if key.value else {}) | stated_headers(client_args)
        self.secrets = secrets.find(flags.words(client_args)) | ({key.value} if key.value else set())
        self.tls = ssl.create_default_context()
        if client_args.get("--insecure") is not None:
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        self._http = httpx2.Client(
            headers=self.headers,
            verify=self.tls,
            trust_env=False,
            limits=httpx2.Limits(max_keepalive_connections=0),  # a server may close an idle one just as it is used
        )

    def hide(self, text: str) -> str:
        return secrets.hide(text, self.secrets)

    def request(self, url: str, body: object = None, timeout: float = TIMEOUT_S) -> httpx2.Response:
        try:
            response = self._http.request("GET" if body is None else "POST", url, json=body, timeout=timeout)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise NoAnswerError(self.hide(f"no answer from {url}: {error}")) from None
        if not response.is_success:
            said = f"moved to {response.headers['location']}" if response.has_redirect_location else response.text
            limited = " (rate limiting)" if response.status_code == HTTPStatus.TOO_MANY_REQUESTS else ""
            message = f"HTTP {response.status_code}{limited} from {url}: {one_line(self.hide(said))[:400]}"
            raise RefusedError(response.status_code, message, response.headers.get("retry-after", ""))
        return response

    def generate(self, route: Route, text: str, tokens: int, body: Mapping[str, object], timeout: float) -> Completion:
        """Send one request in the form that the client uses, but not streamed."""
        if route is Route.CHAT:
            body = {"messages": [{"role": "user", "content": text}], "max_completion_tokens": tokens, **body}
        else:
            body = {"prompt": text, "max_tokens": tokens, "repetition_penalty": 1.0, **body}
        most = Tokens(len(text.encode()) + TEMPLATE_ALLOWANCE, tokens)
        for wait_s in RETRY_AFTER_S:
            try:
                return self._generate(route, body, most, timeout)
            except RefusedError as error:
                told_s = int(error.retry_after) if error.retry_after.isdecimal() else wait_s
                limited = error.status == HTTPStatus.TOO_MANY_REQUESTS
                if not limited or told_s > LONGEST_WAIT_S or self._stopping.wait(told_s):
                    raise
        return self._generate(route, body, most, timeout)

    def _generate(self, route: Route, body: Mapping[str, object], most: Tokens, timeout: float) -> Completion:
        url = self.address.api + route
        self.allowance.set_aside(most)
        try:
            response = self.request(url, body, timeout)
        except RefusedError:
            self.allowance.settle(most, Tokens())
            raise
        try:
            answer = response.json()
            choice, usage = answer["choices"][0], answer.get("usage") or {}
            parts = choice.get("message") or choice
            text = " ".join(parts.get(name) or "" for name in ("reasoning", "reasoning_content", "content", "text"))
            prompt_tokens, output_tokens = (int(usage.get(f"{kind}_tokens") or 0) for kind in ("prompt", "completion"))
        except (AttributeError, LookupError, TypeError, ValueError):
            said = one_line(self.hide(response.text))[:200]
            raise RefusedError(response.status_code, f"{url} does not answer as OpenAI's API does: {said}") from None
        self.allowance.settle(most, Tokens(prompt_tokens or most.prompt, output_tokens or most.output))
        return Completion(self.hide(text.strip()), prompt_tokens or None)

    def round_trip_ms(self) -> float | None:
        """Return the quickest of three TCP handshakes with whatever answers at the address."""
        times = []
        try:
            family, kind, _, _, place = socket.getaddrinfo(
                self.address.host, self.address.port, type=socket.SOCK_STREAM
            )[0]
            for _ in range(3):
                with socket.socket(family, kind) as connection:
                    connection.settimeout(TIMEOUT_S)
                    started = time.perf_counter()
                    connection.connect(place)
                    times.append(time.perf_counter() - started)
        except OSError:
            return None
        return round(1000 * min(times), 2)
