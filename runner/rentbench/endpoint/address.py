"""The server's URL as a user writes it, and the key to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlsplit

from ..plugins.plugin_utils.errors import InputError

KEY_VARIABLE = "OPENAI_API_KEY"  # the one that vLLM's client reads
_PORTS = {"http": 80, "https": 443}


class Route(StrEnum):
    CHAT = "/chat/completions"
    COMPLETIONS = "/completions"


@dataclass(frozen=True)
class Address:
    api: str  # such as https://example.com/v1
    host: str
    port: int
    route: Route | None = None  # where the user chose one

    def __str__(self) -> str:
        return self.api + (self.route or "")

    @property
    def root(self) -> str:
        """Where an engine has its metrics."""
        return self.api.removesuffix("/v1")


def parse(text: str) -> Address:
    """Read a URL.

    One server has one address, however it is written. No message repeats the text, which may hold a secret.
    """
    try:
        parts = urlsplit(text.strip())
        port = parts.port or _PORTS[parts.scheme]
        if parts.scheme not in _PORTS or not parts.hostname or not re.fullmatch(r"[!-~]+", text.strip()):
            raise ValueError
    except (KeyError, ValueError):
        raise InputError("--url is not an http or https address. Write it like http://localhost:8000/v1.") from None
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            f"--url is stored in every record, so it cannot have a login or a query. Put a key in {KEY_VARIABLE}."
        )
    path = parts.path.rstrip("/").removesuffix("/models")
    route = next((route for route in Route if path.endswith(route)), None)
    if route:
        path = path.removesuffix(route)
    elif not re.search(r"/v\d", path):
        path += "/v1"
    place = parts.netloc.lower().removesuffix(f":{_PORTS[parts.scheme]}")
    return Address(f"{parts.scheme}://{place}{path}", parts.hostname, port, route)


def key_in(environment: Mapping[str, str]) -> str:
    """Return the API key, which is empty where there is none."""
    key = environment.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise InputError(f"{KEY_VARIABLE} has a space or a character that no key has. Set it to the key alone.")
    return key
