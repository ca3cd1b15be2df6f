"""The way from vLLM's client to the server, through this process.

The client cannot be told to follow no redirect, and takes headers only on its command line. So it sends to loopback,
and the relay adds the key and the headers. Each of its connections is one to the server, and answers pass as they come.
"""

import asyncio
import contextlib
import hmac
import re
import socket
import ssl
import struct
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .address import Address

CONNECT_TIMEOUT_S = 30
_CHUNK_BYTES = 2**16
_BACKLOG = 4096
_UNFOLLOWED = b"HTTP/1.1 %d Redirect\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def fields_of(head: bytes) -> dict[str, str]:
    """Return the headers of a request or a response, by their names in lower case."""
    pairs = (line.decode("latin-1").partition(":") for line in head.splitlines()[1:] if line)
    return {name.lower(): value.strip() for name, _, value in pairs}


def readdressed(head: bytes, authority: str, headers: Mapping[str, str]) -> bytes:
    """Return the head of a request as the server gets it. `headers` have their names in lower case."""
    own = {name: value for name, value in fields_of(head).items() if name != "authorization"}
    lines = (f"{name}: {value}".encode("latin-1") for name, value in {**own, "host": authority, **headers}.items())
    return b"\r\n".join([head.splitlines()[0], *lines, b"", b""])


def status_of(head: bytes) -> int:
    if match := re.match(rb"HTTP/1\.[01] (\d{3})", head):
        return int(match[1])
    raise ConnectionError("The answer is not HTTP.")


@dataclass
class Relay:
    address: Address
    headers: Mapping[str, str]  # by their names in lower case
    tls: ssl.SSLContext
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # without it, another user could spend the key
    redirects: list[str] = field(default_factory=list)  # where the server tried to send requests
    cores: float = 0  # that it used on average, once it has ended
    _places: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def listening(self) -> Iterator[str]:
        """Yield the origin that stands for the server's."""
        self._places = _addresses_of(self.address)
        ours, theirs = socket.socketpair()
        with socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG) as listener, theirs:
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread = threading.Thread(target=lambda: asyncio.run(self._serve(listener, theirs)), daemon=True)
            thread.start()
            try:
                yield origin
            finally:
                ours.close()
                thread.join()

    async def _serve(self, listener: socket.socket, until_closed: socket.socket) -> None:
        started, loop = time.monotonic(), asyncio.get_running_loop()
        until_closed.setblocking(False)
        server = await asyncio.start_server(self._carry, sock=listener, backlog=_BACKLOG)
        await loop.sock_recv(until_closed, 1)
        server.close()
        self.cores = round(time.thread_time() / (time.monotonic() - started), 2)

    async def _carry(self, requests: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        """Carry one connection until either side ends it. The client sees a failure of the server as a reset."""
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            head = await self._next_request(requests)
            answers, to_server = await self._connect()
            awaited = asyncio.Event()  # set from a request until the head of its answer
            try:
                async with asyncio.TaskGroup() as both:
                    sending = both.create_task(self._pass_requests(head, requests, to_server, awaited))
                    await self._pass_answers(answers, to_client, awaited)
                    sending.cancel()
            finally:
                to_server.transport.abort()
        except* (OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError):
            with contextlib.suppress(OSError):
                to_client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        finally:
            to_client.close()

    async def _next_request(self, requests: asyncio.StreamReader) -> bytes:
        head = await requests.readuntil(b"\r\n\r\n")
        if not hmac.compare_digest(fields_of(head).get("authorization", "").encode(), f"Bearer {self.token}".encode()):
            raise PermissionError
        return head

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        tls, name = (self.tls, self.address.host) if self.address.is_encrypted else (None, None)
        for place in self._places:
            with contextlib.suppress(OSError):
                opening = asyncio.open_connection(place, self.address.port, ssl=tls, server_hostname=name)
                return await asyncio.wait_for(opening, CONNECT_TIMEOUT_S)
        raise ConnectionError

    async def _pass_requests(
        self, head: bytes, requests: asyncio.StreamReader, to_server: asyncio.StreamWriter, awaited: asyncio.Event
    ) -> None:
        while True:
            body = await requests.readexactly(int(fields_of(head).get("content-length", 0)))
            awaited.set()
            to_server.write(readdressed(head, self.address.authority, self.headers) + body)
            head = await self._next_request(requests)

    async def _pass_answers(
        self, answers: asyncio.StreamReader, to_client: asyncio.StreamWriter, awaited: asyncio.Event
    ) -> None:
        """The client sends a request only once it has read the last answer, so what follows a request is a head."""
        held = b""
        while data := await answers.read(_CHUNK_BYTES):
            held += data
            while awaited.is_set() and (end := re.search(rb"\n\r?\n", held)):
                head, held = held[: end.end()], held[end.end() :]
                status = status_of(head)
                if 300 <= status < 400:
                    self.redirects.append(fields_of(head).get("location", "another address"))
                    to_client.write(_UNFOLLOWED % status)
                    return
                if status >= 200:  # the others only announce an answer
                    awaited.clear()
                    held = head + held
            if not awaited.is_set():
                to_client.write(held)
                held = b""


def _addresses_of(address: Address) -> list[str]:
    """Look a name up once, since a resolver may fail under many requests. IPv4 comes first, as in the client."""
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except OSError:
        return [address.host]
    return [str(place[0]) for *_, place in sorted(found, key=lambda one: one[0] != socket.AF_INET)]
