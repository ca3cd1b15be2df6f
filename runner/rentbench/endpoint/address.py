"""The server's URL as a user writes it."""

import re
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlsplit

from ..plugins.plugin_utils.errors import InputError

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
    def is_encrypted(self) -> bool:
        return self.api.startswith("https:")

    @property
    def authority(self) -> str:
        """The host, and the port unless it is the usual one."""
        return urlsplit(self.api).netloc

    @property
    def origin(self) -> str:
        return f"{urlsplit(self.api).scheme}://{self.authority}"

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
            "--url is stored in every record, so it cannot have a login or a query. Give a key with --key-env."
        )
    path = parts.path.rstrip("/").removesuffix("/models")
    route = next((route for route in Route if path.endswith(route)), None)
    if route:
        path = path.removesuffix(route)
    elif not re.search(r"/v\d", path):
        path += "/v1"
    place = parts.netloc.lower().removesuffix(f":{_PORTS[parts.scheme]}")
    return Address(f"{parts.scheme}://{place}{path}", parts.hostname, port, route)
