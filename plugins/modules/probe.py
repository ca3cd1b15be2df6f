#!/usr/bin/python
"""Everything that rentbench needs to know about a host, in one task."""

DOCUMENTATION = r"""
module: probe
short_description: Describe a host and its GPUs
description:
  - Reads the GPUs (by PCI and by nvidia-smi), driver, switches, topology, cores, memory and disks. Changes nothing.
  - Runs as the login. Where sudo needs no password, it is used to read the kernel's log and PCI product data.
author: rentbench contributors
options:
  prefix:
    description: The folder that holds all of rentbench's files on the host. It need not exist.
    type: path
    default: ~/.rentbench
  models_dir:
    description: Where models go. If empty, where they are already, or else the disk with the most room.
    type: path
  timeout:
    description: Seconds after which nvidia-smi counts as hung.
    type: float
    default: 60
  fabric_timeout:
    description: Seconds to wait for GPUs that are still joining the NVLink fabric, as they are just after a boot.
    type: float
    default: 0
  bootstrap:
    description:
      - Install Python and the certificate authorities with apt, where the host lacks them. This needs root, or sudo
        with no password. It is the one thing that the probe can change.
    type: bool
    default: false
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
"""

EXAMPLES = r"""
- name: Probe the host
  rentbench.gpu.probe:
    prefix: /opt/rentbench
  register: result
"""

RETURN = r"""
probe:
  description: What was found. docs/hosts.md lists its keys.
  returned: always
  type: dict
certificates:
  description: False on a host with apt that lacks the package ca-certificates.
  returned: always
  type: bool
"""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import commands, survey

if TYPE_CHECKING:
    from ..plugin_utils.protocol.probe import Probe


def _joining_fabric(found: "Probe") -> bool:
    manager = found["fabric_manager"]
    waiting = any(gpu["fabric_state"] == "In Progress" for gpu in found["gpus"])
    return waiting and (manager is None or manager["running"])


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "prefix": {"type": "path", "default": "~/.rentbench"},
            "models_dir": {"type": "path"},
            "timeout": {"type": "float", "default": 60},
            "fabric_timeout": {"type": "float", "default": 0},
            "bootstrap": {"type": "bool", "default": False},  # for the action
        },
        supports_check_mode=True,
    )
    prefix, models_dir = module.params["prefix"], module.params["models_dir"]
    if not prefix:
        module.fail_json(msg="prefix is empty. Name a folder, such as ~/.rentbench.")
    home = Path.home()  # a relative path starts there, however the host is reached
    certificates = Path("/etc/ssl/certs/ca-certificates.crt").exists() or not commands.find("apt-get")
    deadline = time.monotonic() + module.params["fabric_timeout"]
    while True:
        found = survey.probe(home / prefix, home / models_dir if models_dir else None, module.params["timeout"])
        if not _joining_fabric(found) or time.monotonic() > deadline:
            module.exit_json(changed=False, probe=found, certificates=certificates)
        time.sleep(2)


if __name__ == "__main__":
    main()
