"""The relay between vLLM's client and a server, with the answers that a server can give byte by byte."""

import socket
import ssl
import time

import pytest

from rentbench.analysis.runs import load
from rentbench.endpoint import address
from rentbench.endpoint.relay import Relay
from support.records import made_run

ANSWER = b"HTTP/1.1 200 OK\r\ncontent-length: 30\r\n\r\nHTTP/1.1 307 in a body\r\n\r\nstay"


@pytest.fixture
def ends():
    """The relay, a client's connection to it, and the server's listening socket."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        relay = Relay(address.parse(url), {"x-team": "otters"}, ssl.create_default_context())
        server.settimeout(10)
        with relay.listening() as origin, socket.create_connection(("127.0.0.1", address.parse(origin).port)) as client:
            client.settimeout(10)
            yield relay, client, server


def request(token):
    return f"POST /v1/x HTTP/1.1\r\nAuthorization: Bearer {token}\r\ncontent-length: 2\r\n\r\n{{}}".encode()


@pytest.mark.parametrize(
    "pieces",
    [
        [b"HTTP/1.1 308 Moved\r\nLocation: http://other/\r\n\r\n"],
        [b"HTTP/1.1 3", b"08 Moved\nLOCATION:http://other/\n", b"\n"],
        [b"HTTP/1.1 103 Early Hints\r\n\r\n", b"HTTP/1.1 308 Moved\r\nlocation: http://other/\r\n\r\n"],
    ],
)
def test_a_redirect_on_a_connection_that_is_used_again_loses_its_address(ends, pieces):
    relay, client, server = ends
    client.sendall(request(relay.token))
    with server.accept()[0] as served, client.makefile("rb") as received:
        sent = served.recv(1000)
        assert (b"x-team: otters" in sent, relay.token.encode() in sent, sent[-2:]) == (True, False, b"{}")
        served.sendall(ANSWER)
        assert received.read(len(ANSWER)) == ANSWER

        client.sendall(request(relay.token))
        served.recv(1000)
        for piece in pieces:
            served.sendall(piece)
            time.sleep(0.01)
        answer = received.read()
    assert (answer[:12], b"other" in answer, relay.redirects) == (b"HTTP/1.1 308", False, ["http://other/"])


def test_a_program_without_the_token_does_not_reach_the_server(ends):
    _, client, server = ends
    client.sendall(request("guessed"))
    with pytest.raises(ConnectionResetError):
        client.recv(1000)
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept()


@pytest.mark.parametrize(("cores", "found"), [(0.2, False), (0.95, True)])
def test_a_relay_that_was_busy_is_a_finding(tmp_path, cores, found):
    made = made_run()
    made.record["evidence"] |= {"server": {"relay_cores": cores}}
    made.write(tmp_path)
    (run,) = load([tmp_path]).runs
    assert ("client-bound" in run.findings) == found
