"""The machines that the mock provider rents out: real Debian hosts on an island, with stand-in GPUs.

An island reaches no package registry, so their image already has all that rentbench and SkyPilot would download.
"""

import contextlib
import functools
import inspect
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from rentbench.renting import installation

from . import engine, hardware, hosts, image
from .nspawn import Machine
from .project import BIN, ROOT, install_prefix, installed_prefix, provision

USER, HOME = "ubuntu", "/home/ubuntu"  # as at Lambda
CACHE_HOME = image.CACHE / "cache"
_RUNTIME = "skypilot-runtime"
_RAY = '"ray[default]==2.9.3" "setuptools<70" "click<8.2" pip'  # what SkyPilot's set-up looks for
_ENVIRONMENT = """UV_OFFLINE=1
REQUESTS_CA_BUNDLE=/etc/provider.pem
RAY_USAGE_STATS_ENABLED=0
RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
"""


def install_skypilot() -> None:
    """With rentbench's own installer. This needs the registry, and imports nothing of SkyPilot."""
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(CACHE_HOME)):
        installation.python_for("lambda")


def _build_runtime(folder: Path, host: hosts.Host) -> None:
    """Install what SkyPilot's set-up would download on each machine, and move it to `folder`."""
    (skypilot,) = (line for line in installation.PINS.read_text().split() if line.startswith("skypilot=="))
    index = f"--default-index={os.environ['PIP_INDEX_URL']}" if "PIP_INDEX_URL" in os.environ else ""
    uv = f"SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt {HOME}/.local/bin/uv --no-cache"
    packages = f'{_RAY} "{skypilot.replace("==", "[lambda,remote]==")}"'
    host.run(f"cd; {uv} venv {_RUNTIME}", user=USER)
    host.run(f"cd; {uv} pip install {index} --compile-bytecode -p {_RUNTIME} {packages}", user=USER)
    subprocess.run(["cp", "-a", "--parents", f".{HOME}/{_RUNTIME}", folder], cwd=host.root, check=True)
    host.run(f"rm -r {HOME}/{_RUNTIME}")


def _runtime_name() -> str:
    return f"rentable-runtime-{image.digest([installation.PINS], _RAY, inspect.getsource(_build_runtime))}"


def _build(folder: Path) -> None:
    with hosts.systemd_host(binds=[engine.find_links()]) as host:
        host.run(f"useradd --create-home --shell=/bin/bash --password='*' {USER}")
        host.write(f"/etc/sudoers.d/{USER}", f"{USER} ALL=(ALL) NOPASSWD: ALL\n", 0o440)
        host.run("apt-get update && apt-get install -y --no-install-recommends rsync patch curl nftables")
        hardware.present(host, hardware.RTX_5090)
        host.run(f"mkdir -p {HOME}/.local/bin {HOME}/.rentbench", user=USER)
        shutil.copy(BIN / "uv", host.path(f"{HOME}/.local/bin/uv"))
        image.cached(_runtime_name(), functools.partial(_build_runtime, host=host))
        install_prefix(host, f"{HOME}/.rentbench")
        provision(host, {"prefill": {}}, ansible_user=USER, rentbench_doctor_ignore=["disk"])
        host.run(f"cd {HOME}/.rentbench && rm -rf models secrets {hardware.STATE}/pci/*")
        host.power_off()
        subprocess.run(["cp", "-a", f"{host.changes}/.", folder], check=True)


@functools.cache
def layers() -> list[Path]:
    """Return the machines' image, the top layer first."""
    sources = [Path(__file__), *ROOT.glob("roles/router/**/*"), *ROOT.glob("roles/team/**/*")]
    sources += [*hardware.PROGRAMS.iterdir(), *(Path(module.__file__) for module in (hardware, hosts, image))]
    own = image.cached(f"rentable-{image.digest(sources, installed_prefix().name, _runtime_name())}", _build)
    return [own, image.CACHE / _runtime_name(), image.debian()]


@contextlib.contextmanager
def machine(name: str, namespace: Path, kind: hardware.Machine) -> Iterator[hardware.Gpus]:
    """Not started yet. Its disk can be read for as long as this lasts, also after it has been ended."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(image.scratch())
        stack.enter_context(image.overlay(layers(), folder / "changes", folder / "root"))
        options = [f"--network-namespace-path={namespace}", f"--bind-ro={engine.find_links()}", "--boot"]
        options += ["--capability=CAP_NET_ADMIN"]
        host = hosts.Host(name, folder, USER, True, 0, Machine(name, folder / "root", options, folder / "console.log"))
        host.write(
            "/etc/ssh/sshd_config.d/tests.conf",
            "HostKey /etc/ssh/ssh_host_ed25519_key\nAuthorizedKeysFile /etc/ssh/authorized_keys\n",
        )
        host.write("/etc/environment", _ENVIRONMENT)
        host.write("/etc/hostname", f"{name}\n")
        host.new_host_key()
        stack.callback(host.power_off)
        yield hardware.Gpus(host, kind, nouveau=False, secure_boot=False, in_use=())
