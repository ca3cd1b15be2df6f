"""What the providers' mocks share: the machines that they rent out, and the knobs that tests turn."""

import contextlib
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .. import hardware, hub, island, rentable

GRPC_ADDRESS = f"{island.SUBNET}.254"
_NEBIUS_SERVICES = ("compute", "vpc", "cpl.iam", "tokens.iam", "api.calculator.billing-data-plane")
ADDRESSES = {
    "raw.githubusercontent.com": island.GATEWAY,
    "skypilot-catalog.s3.us-east-1.amazonaws.com": island.GATEWAY,
    "cloud.lambdalabs.com": island.GATEWAY,
    "api.runpod.io": island.GATEWAY,
    "metadata.nebius.internal": "169.254.0.2",  # on the island, like the others
} | {f"{service}.api.nebius.cloud": GRPC_ADDRESS for service in _NEBIUS_SERVICES}


class Request(NamedTuple):
    method: str
    path: str
    headers: Any
    body: bytes
    client: str


@dataclass
class Instance:
    id: str
    name: str
    type: str
    region: str
    ip: str
    gpus: hardware.Gpus
    asked: Any  # the request that made it
    state: str = "up"  # or "booting" for ever, or "dead"
    ended_by: str = ""  # the address that asked for it

    @property
    def host(self):
        return self.gpus.host

    def end(self, client: str) -> None:
        self.ended_by = self.ended_by or client
        self.host.power_off()


@dataclass
class Cloud:
    """The knobs may be turned while it serves."""

    network: island.Island
    folder: Path
    stack: contextlib.ExitStack
    models: hub.Hub
    env: dict  # of the user's computer
    sites: dict[str, Callable[[Request], tuple[int, str]]] = field(default_factory=dict)  # by name
    lambda_api: Any = None
    stock: dict[str, list[str]] = field(default_factory=dict)  # the regions that have a type
    charges: dict[str, float] = field(default_factory=dict)  # dollars an hour, where the catalogue is out of date
    defects: dict[str, Callable[[Instance], object]] = field(default_factory=dict)  # done to a type before it starts
    on_launch: Callable[[str], object] = str  # is told the machine's name
    instances: list[Instance] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def listed(self, types=None) -> list[Instance]:
        return [one for one in self.instances if not one.ended_by and (types is None or one.type in types)]

    def save_at_home(self, name: str, text: str) -> None:
        path = self.folder / "home" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

    def launch(self, name, type_, region, kind, asked, *, user_data="", command=None, id_=None) -> Instance:
        """Start a virtual machine, or with a `command` a container."""
        self.on_launch(name)
        serial = uuid.uuid4().hex[:12]
        with self.lock:
            address, namespace = self.network.add_host()
            gpus = self.stack.enter_context(rentable.machine(f"vm{serial}", namespace, kind, user_data, command))
        gpus.host.write("/etc/hosts", f"127.0.0.1 vm{serial}\n{(self.folder / 'hosts').read_text()}")
        gpus.host.write("/etc/ssl/certs/ca-certificates.crt", (self.folder / "certificate.pem").read_text())
        instance = Instance(id_ or serial, name, type_, region, address, gpus, asked)
        self.defects.get(type_, repr)(instance)
        if instance.state != "dead":
            gpus.host.machine.start()
        self.instances.append(instance)
        return instance
