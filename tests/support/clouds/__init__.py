"""Mocks of the four providers and of SkyPilot's catalogue, under their real names, on an island. Prices are made up."""

import contextlib
import ssl
import subprocess
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .. import island
from ..project import Project, standins
from . import catalogue, lambda_api
from .world import ADDRESSES, Cloud, Request


class _Handler(BaseHTTPRequestHandler):
    cloud: Cloud

    def log_message(self, format: str, *args: object) -> None:
        """Requests go to `Cloud.requests` instead."""

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.cloud.requests.append(f"{self.command} {self.headers['Host']}{self.path}")
        request = Request(self.command, self.path, self.headers, body, self.client_address[0])
        status, text = self.cloud.sites[self.headers["Host"]](request)
        with contextlib.suppress(OSError):  # a machine that ends itself hears no answer
            if status:  # else the connection is dropped
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text.encode())

    do_GET = do_POST = do_DELETE = answer


def _certificate(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    options = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=mock"]
    options += ["-addext", f"subjectAltName={','.join(f'DNS:{name}' for name in ADDRESSES)}"]
    subprocess.run(["openssl", "req", *options, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


@contextlib.contextmanager
def _listening(cloud: Cloud, port: int, tls: ssl.SSLContext | None, address: str) -> Iterator[None]:
    with cloud.network.entered():
        server = ThreadingHTTPServer((address, port), type("Handler", (_Handler,), {"cloud": cloud}))
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()


@contextlib.contextmanager
def serve(project: Project, folder: Path) -> Iterator[Cloud]:
    """Move the project's computer to an island, and give it a home in `folder`, with an account at Lambda."""
    (certificate, key), home = _certificate(folder), folder / "home"
    home.mkdir()
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    with island.made(*set(ADDRESSES.values()) - {island.GATEWAY}) as network, contextlib.ExitStack() as stack:
        models = stack.enter_context(standins(project, address=island.GATEWAY, namespace=network.entered))
        cloud = Cloud(network, folder, stack, models, project.env)
        cloud.sites |= catalogue.SITES
        stack.enter_context(_listening(cloud, 443, tls, island.GATEWAY))
        stack.enter_context(_listening(cloud, 80, None, ADDRESSES["metadata.nebius.internal"]))
        project.wrapper = ["nsenter", f"--net={network.namespace}", "unshare", "--mount", "sh", "-ec"]
        project.wrapper += [
            'mount --bind "$0/hosts" /etc/hosts;'
            ' mount --bind "$0/certificate.pem" /etc/ssl/certs/ca-certificates.crt; exec "$@"',
            folder,
        ]
        project.env |= {"SSL_CERT_FILE": str(certificate), "REQUESTS_CA_BUNDLE": str(certificate)}
        project.env |= {"HOME": str(home), "XDG_STATE_HOME": "", "XDG_CACHE_HOME": str(folder / "cache")}
        cloud.lambda_api = lambda_api.open_account(cloud)
        yield cloud
