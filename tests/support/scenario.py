"""The host of a Molecule scenario. As a program, it keeps one up: scenario.py FOLDER DESCRIPTION

The host is in FOLDER/inventory/host.json while FOLDER/wanted exists.
"""

import contextlib
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from . import engine, hardware, hosts, repository
from .nspawn import wait_until

_LONGEST_S = 3600
APT_STATE = (
    "dpkg-query --show --showformat='${Package} ${Version} ${Status}\\n' | grep -v not-installed; apt-mark showauto; "
    "grep --recursive '' /etc/apt/sources.list /etc/apt/sources.list.d /etc/apt/preferences.d | sort"
)


@contextlib.contextmanager
def rented(
    machine: str,
    *,
    container: bool = False,
    ready: bool = False,
    compiler: bool = True,
    packages: dict[str, str] | None = None,
    wheels: str | None = None,
    nouveau: bool = False,
    secure_boot: bool = False,
    in_use: Sequence[str] = (),
    debian: bool = False,
    dead_source: bool = False,
    ubuntu: bool = False,
    unbuildable: Sequence[str] = (),
    **host_options: Any,
) -> Iterator[tuple[hardware.Gpus, dict[str, Any]]]:
    """A host as a provider hands it over, and its inventory variables.

    `machine` is a name in `hardware`, and `wheels` a folder on the host that gets the stand-in vLLM.
    `packages` are installed and held: a driver, or a CUDA library such as `{"libcublas-13-0": "13.0.0.19-1"}`.
    With `debian`, apt has Debian's real archive; otherwise it has no package lists at first. `dead_source` adds a
    source that fails. With `ubuntu`, the host calls itself Ubuntu 22.04 and has the provider's archive.
    `unbuildable` names versions of the driver that DKMS fails to build. Other options go to the host.
    """
    with (
        repository.serve() as nvidia,
        (hosts.container_host if container else hosts.systemd_host)(**host_options) as host,
    ):
        gpus = hardware.present(
            host, getattr(hardware, machine), ready=ready, nouveau=nouveau, secure_boot=secure_boot, in_use=in_use
        )
        if not debian:
            nvidia.replace_debians_archive(host)
        if compiler:
            hardware.install(host, hardware.compiler_files())
        if packages:
            nvidia.preinstall(host, packages)
        gpus.fail_to_build(*unbuildable)
        if dead_source:
            nvidia.add_dead_source(host)
        if ubuntu:
            host.write("/etc/os-release", 'ID=ubuntu\nVERSION_ID="22.04"\n')
            nvidia.add_providers_archive(host)
        for wheel in engine.find_links().iterdir() if wheels else ():
            host.write(f"{wheels}/{wheel.name}", wheel.read_bytes())
        yield gpus, {**host.inventory_vars(), "driver_repository": nvidia.url}


def apt_state(host: hosts.Host) -> str:
    """All that decides what the next `apt upgrade` does, as APT_STATE prints it."""
    return host.run(APT_STATE).strip()


def as_handed_over(host: hosts.Host) -> dict[str, Any]:
    """Return the variables that a scenario's verify.yml compares the host with."""
    return {
        "first_boot": host.run("cat /proc/sys/kernel/random/boot_id").strip(),
        "first_packages": host.run("dpkg-query --show --showformat='${Package} '").split(),
        "first_apt_state": apt_state(host),
        "apt_state_command": APT_STATE,
    }


def main(folder: Path, description: dict[str, Any]) -> None:
    inventory = folder / "inventory/host.json"
    with rented(**description) as (gpus, variables):
        variables |= as_handed_over(gpus.host)
        draft = folder / "host.json"
        draft.write_text(json.dumps({"rented": {"hosts": {gpus.host.name: variables}}}))
        draft.replace(inventory)
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not (folder / "wanted").exists(), "the scenario's end", _LONGEST_S)
    inventory.unlink(missing_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
