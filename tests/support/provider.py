"""A mock of Lambda's API and of SkyPilot's public catalogue, under their real names, on an island.

It has the routes that SkyPilot's own client calls. Its prices are made up.
"""

import contextlib
import json
import ssl
import subprocess
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from . import hardware, hub, island, rentable
from .project import Project, standins

KEY = "secret_test_0123456789abcdef.MadeUpForTheMock"
NAMES = ("cloud.lambdalabs.com", "raw.githubusercontent.com")
REGIONS = ("us-east-1", "us-west-1")
# The accelerator's name, the machine, and dollars an hour.
TYPES = {
    "gpu_4x_rtx5090": ("RTX5090", hardware.RTX_5090, 3.2),
    "gpu_4x_rtx4090": ("RTX4090", hardware.RTX_4090, 2.0),
    "gpu_8x_h100_sxm5": ("H100", hardware.HGX_H100, 24.0),
    "gpu_8x_h200": ("H200", hardware.HGX_H200, 32.0),
}


def _price_list() -> str:
    lines = ["InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,Region,GpuInfo,SpotPrice"]
    for instance, (name, kind, usd) in TYPES.items():
        gpus = {"Gpus": [{"Name": name, "Count": kind.count, "MemoryInfo": {"SizeInMiB": kind.memory_mib}}]}
        lines += [f'{instance},{name},{kind.count}.0,64.0,512.0,{usd},{region},"{gpus}",' for region in REGIONS]
    return "\n".join(lines)


_FILES = {
    "lambda/vms.csv": _price_list(),
    "common/accelerators.csv": "AcceleratorName,Clouds\n"
    + "".join(f"{name},\"['Lambda']\"\n" for name, _, _ in TYPES.values()),
}


@dataclass
class Instance:
    id: str
    name: str
    type: str
    region: str
    ip: str
    gpus: hardware.Gpus
    status: str = "active"
    ended_by: str = ""  # the address that asked for it


@dataclass
class Cloud:
    """The knobs may be turned while it serves."""

    network: island.Island
    certificate: Path
    stack: contextlib.ExitStack
    models: hub.Hub
    stock: dict[str, list[str]] = field(default_factory=dict)  # the regions that have a type
    defects: dict[str, Callable[[Instance], object]] = field(default_factory=dict)  # done to a type before it starts
    on_launch: Callable[[str], object] = str  # is told the machine's name
    failing_terminations: int = 0
    instances: list[Instance] = field(default_factory=list)
    ssh_keys: dict[str, str] = field(default_factory=dict)
    requests: list[str] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def listed(self) -> list[Instance]:
        return [instance for instance in self.instances if not instance.ended_by]

    def launch(self, body: dict[str, Any]) -> str:
        self.on_launch(body["name"])
        id_, kind = uuid.uuid4().hex[:12], body["instance_type_name"]
        with self.lock:
            address, namespace = self.network.add_host()
            gpus = self.stack.enter_context(rentable.machine(f"vm{id_}", namespace, TYPES[kind][1]))
        gpus.host.write("/etc/hosts", f"127.0.0.1 localhost vm{id_}\n{island.GATEWAY} {NAMES[0]}\n")
        gpus.host.write("/etc/provider.pem", self.certificate.read_text())
        gpus.host.write("/etc/ssh/authorized_keys", self.ssh_keys[body["ssh_key_names"][0]])
        instance = Instance(id_, body["name"], kind, body["region_name"], address, gpus)
        self.defects.get(kind, repr)(instance)
        if instance.status == "active":
            gpus.host.machine.start()
        self.instances.append(instance)
        return id_

    def answer(self, route: str, body: Any, client: str) -> tuple[int, Any]:
        if route == "GET instances":
            shown = ("id", "name", "ip", "status")
            return 200, [{name: getattr(instance, name) for name in shown} for instance in self.listed()]
        if route == "GET instance-types":
            regions = {kind: [{"name": name} for name in self.stock.get(kind, ())] for kind in TYPES}
            return 200, {kind: {"regions_with_capacity_available": found} for kind, found in regions.items()}
        if route == "GET ssh-keys":
            return 200, [{"name": name, "public_key": key} for name, key in self.ssh_keys.items()]
        if route == "POST ssh-keys":
            self.ssh_keys[body["name"]] = body["public_key"]
            return 200, body
        if route == "POST instance-operations/launch":
            return 200, {"instance_ids": [self.launch(body)]}
        if route == "POST instance-operations/terminate":
            ended = [instance for instance in self.listed() if instance.id in body["instance_ids"]]
            if ended and self.failing_terminations:
                self.failing_terminations -= 1
                return 500, "Something went wrong."
            for instance in ended:
                instance.gpus.host.power_off()
                instance.ended_by = client
            return 200, {"terminated_instances": [{"id": instance.id} for instance in ended]}
        return 404, "No such route."


class _Handler(BaseHTTPRequestHandler):
    cloud: Cloud

    def log_message(self, format: str, *args: object) -> None:
        """Requests go to `Cloud.requests` instead."""

    def _reply(self) -> tuple[int, str]:
        self.cloud.requests.append(f"{self.command} {self.path}")
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        if self.headers["Host"] == NAMES[1]:
            text = _FILES.get(self.path.removeprefix("/skypilot-org/skypilot-catalog/master/catalogs/v8/"))
            return (200, text) if text else (404, "Not Found")
        status, data = 401, "API key was invalid, expired, or deleted."
        if self.headers["Authorization"] == f"Bearer {KEY}":
            route = f"{self.command} {self.path.removeprefix('/api/v1/')}"
            status, data = self.cloud.answer(route, body, self.client_address[0])
        return status, json.dumps({"data": data} if status == 200 else {"error": {"code": status, "message": data}})

    def do_GET(self) -> None:
        status, text = self._reply()
        with contextlib.suppress(OSError):  # a machine that ends itself hears no answer
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

    def do_POST(self) -> None:
        self.do_GET()


def _certificate(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    names = f"subjectAltName={','.join(f'DNS:{name}' for name in NAMES)}"
    options = [
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=mock",
        "-addext",
        names,
    ]
    subprocess.run(["openssl", "req", *options, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


@contextlib.contextmanager
def serve(project: Project, folder: Path) -> Iterator[Cloud]:
    """Moves the project's computer to an island, and gives it a home in `folder`, with the mock's key."""
    (certificate, key), home = _certificate(folder), folder / "home"
    (home / ".lambda_cloud").mkdir(parents=True)
    (home / ".lambda_cloud/lambda_keys").write_text(f"api_key = {KEY}\n")
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{island.GATEWAY} {' '.join(NAMES)}\n")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    with island.made() as network, contextlib.ExitStack() as stack:
        models_there = standins(project, address=island.GATEWAY, namespace=network.entered)
        cloud = Cloud(network, certificate, stack, stack.enter_context(models_there))
        with network.entered():
            server = ThreadingHTTPServer((island.GATEWAY, 443), type("Handler", (_Handler,), {"cloud": cloud}))
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        project.wrapper = ["nsenter", f"--net={network.namespace}", "unshare", "--mount", "sh", "-ec"]
        project.wrapper += ['mount --bind "$0" /etc/hosts; exec "$@"', folder / "hosts"]
        project.env |= {"SSL_CERT_FILE": str(certificate), "REQUESTS_CA_BUNDLE": str(certificate)}
        project.env |= {"HOME": str(home), "XDG_STATE_HOME": "", "XDG_CACHE_HOME": str(folder / "cache")}
        with server:
            try:
                yield cloud
            finally:
                server.shutdown()
