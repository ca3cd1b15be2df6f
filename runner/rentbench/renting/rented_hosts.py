"""Rented machines as hosts of an inventory, so that a sweep treats them like any other."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..control import inventory
from ..control.inventory import Host, Overrides
from ..plugins.plugin_utils.files import write_json
from ..plugins.plugin_utils.protocol.reconnecting import ssh_retries
from .bridge.messages import Machine
from .leases import INVENTORY
from .listings import Listing

FIRST_CONTACT_S = 120


def terms(listing: Listing) -> dict[str, Any]:
    """Return the variables that nothing may override."""
    return {
        "rentbench_gpu": listing.gpu,
        "rentbench_gpu_count": listing.gpus,
        "rentbench_offer": listing.offer,
        "rentbench_price": listing.usd_per_gpu_hour,
    }


def connection(machine: Machine, user: str, key: Path, folder: Path) -> dict[str, Any]:
    """Return Ansible's SSH variables. Providers reuse addresses, so each lease has its own file of host keys."""
    return {
        "ansible_connection": "ssh",
        "ansible_host": machine.address,
        "ansible_port": machine.port,
        "ansible_user": user,
        "ansible_ssh_private_key_file": str(key),
        # Its address is known to be right, so even the first step outlasts a short outage.
        "ansible_ssh_retries": f"{{{{ rentbench_contact.ssh_retries | default({ssh_retries(FIRST_CONTACT_S)}) }}}}",
        "ansible_ssh_common_args": shlex.join(
            ["-o", f"UserKnownHostsFile={folder / 'known_hosts'}", "-o", "IdentitiesOnly=yes", "-o", "ForwardAgent=no"]
        ),
    }


def load(
    folder: Path, listings: Mapping[str, Listing], overrides: Overrides, variables: Mapping[str, Any]
) -> dict[str, Host]:
    """Write an inventory and load it. Each host is in its type's group, so the user's group_vars/ apply to it."""
    groups: dict[str, dict[str, Any]] = {}
    for name, listing in listings.items():
        groups.setdefault(listing.gpu, {"hosts": {}})["hosts"][name] = terms(listing) | dict(variables)
    write_json(folder / INVENTORY, groups)
    hosts = inventory.load([folder / INVENTORY], replace(overrides, prices=()))
    return {host.name: on_terms(host, listings[host.name]) for host in hosts}


def on_terms(host: Host, listing: Listing) -> Host:
    return replace(host, overrides=host.overrides | terms(listing))
