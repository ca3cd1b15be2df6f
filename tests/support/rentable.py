"""The machines that the mock provider rents out: real Debian hosts on an island, with stand-in GPUs.

An island reaches no package registry, so their image already has all that rentbench and SkyPilot would download.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from rentbench.renting import installation

from . import engine, hardware, hosts, image
from .nspawn import Machine
from .project import BIN, ROOT, Project, standins

USER, HOME = "ubuntu", "/home/ubuntu"  # as at Lambda
CACHE_HOME = image.CACHE / "cache"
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


def _build(folder: Path) -> None:
    (skypilot,) = (line for line in installation.PINS.read_text().split() if line.startswith("skypilot=="))
    with hosts.systemd_host(binds=[engine.find_links()]) as host, tempfile.TemporaryDirectory() as scratch:
        host.run(f"useradd --create-home --shell=/bin/bash --password='*' {USER}")
        host.write(f"/etc/sudoers.d/{USER}", f"{USER} ALL=(ALL) NOPASSWD: ALL\n", 0o440)
        host.run("apt-get update && apt-get install -y --no-install-recommends rsync patch curl nftables")
        hardware.present(host, hardware.RTX_5090)
        host.run(f"mkdir -p {HOME}/.local/bin", user=USER)
        shutil.copy(BIN / "uv", host.path(f"{HOME}/.local/bin/uv"))
        index = f"--default-index={os.environ['PIP_INDEX_URL']}" if "PIP_INDEX_URL" in os.environ else ""
        uv = f"SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt {HOME}/.local/bin/uv --no-cache"
        packages = f'{_RAY} "{skypilot.replace("==", "[lambda,remote]==")}"'
        host.run(f"cd; {uv} venv skypilot-runtime", user=USER)
        host.run(f"cd; {uv} pip install {index} --compile-bytecode -p skypilot-runtime {packages}", user=USER)
        project = Project(Path(scratch))
        with standins(project):
            project.write("study.yml", {"models": ["acme/one"], "gpus": 2, "prefill": {}})
            project.inventory("rtx5090", (host.name, host.inventory_vars() | {"ansible_user": USER}))
            project.playbook("playbooks/provision.yml", rentbench_doctor_ignore=["disk"])
            project.rentbench("stop", "-i", "hosts.yml")
        host.run(f"cd {HOME}/.rentbench && rm -rf models secrets {hardware.STATE}/pci/*")
        host.power_off()
        subprocess.run(["cp", "-a", "--reflink=auto", f"{host.root}/.", folder], check=True)


@functools.cache
def system_image() -> Path:
    inputs = [Path(__file__), installation.PINS, *sorted(ROOT.glob("roles/*/files/*.txt"))]
    inputs += [*sorted(ROOT.glob("plugins/module_utils/*.py")), *sorted(ROOT.glob("tests/standins/bin/*"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs) + engine.find_links().name.encode())
    return image.cached(f"rentable-{digest.hexdigest()[:12]}", _build)


@contextlib.contextmanager
def machine(name: str, namespace: Path, kind: hardware.Machine) -> Iterator[hardware.Gpus]:
    """Not started yet. Its disk can be read for as long as this lasts, also after it has been ended."""
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="host-", dir=image.CACHE))
        stack.callback(subprocess.run, ["rm", "-rf", "--one-file-system", folder], check=True)
        for part in ("root", "changes", "work"):
            (folder / part).mkdir()
        layers = f"lowerdir={system_image()},upperdir={folder}/changes,workdir={folder}/work"
        subprocess.run(["mount", "-t", "overlay", "-o", layers, "disk", folder / "root"], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", folder / "root"], check=True)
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
