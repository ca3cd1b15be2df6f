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
) -> Iterator[tuple[hardware.Gpus, dict[str, Any]]]:
    """A host as a provider hands it over, and its inventory variables.

    `machine` is a name in `hardware`, and `wheels` a folder on the host that gets the stand-in vLLM.
    """
    with repository.serve() as nvidia, (hosts.container_host if container else hosts.systemd_host)() as host:
        gpus = hardware.present(
            host, getattr(hardware, machine), ready=ready, nouveau=nouveau, secure_boot=secure_boot, in_use=in_use
        )
        if compiler:
            hardware.install(host, hardware.compiler_files())
        if packages:
            nvidia.preinstall(host, packages)
        for wheel in engine.find_links().iterdir() if wheels else ():
            host.write(f"{wheels}/{wheel.name}", wheel.read_bytes())
        yield gpus, {**host.inventory_vars(), "driver_repository": nvidia.url}


def main(folder: Path, description: dict[str, Any]) -> None:
    inventory = folder / "inventory/host.json"
    with rented(**description) as (gpus, variables):
        variables["first_boot"] = gpus.host.run("cat /proc/sys/kernel/random/boot_id").strip()
        variables["first_packages"] = gpus.host.run("dpkg-query --show --showformat='${Package} '").split()
        draft = folder / "host.json"
        draft.write_text(json.dumps({"rented": {"hosts": {gpus.host.name: variables}}}))
        draft.replace(inventory)
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not (folder / "wanted").exists(), "the scenario's end", _LONGEST_S)
    inventory.unlink(missing_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
