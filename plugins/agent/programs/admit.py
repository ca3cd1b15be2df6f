"""As root: prepare the host for the engines' user, with the access that stdin describes."""

import json
import os
import shutil
import socket
import sys
from pathlib import Path

from ...module_utils import commands
from ..host import access
from ..host.home import AgentError, Home


def run(home: Home) -> None:
    needs, folder = access.Needs(**json.load(sys.stdin)), home.engine_folder
    if not Path("/dev/nvidia-uvm").exists():
        # CUDA runs this setuid program to make that device, which would fail for a user who can gain no privilege.
        commands.run("nvidia-modprobe", "-u", "-c=0")
    # A cloud's metadata service hands the machine's identity to any user. A container may not set such a rule.
    rule = f"uidrange {needs.uid}-{needs.uid} to 169.254.0.0/16 ipproto {socket.IPPROTO_TCP:d} dport 80"
    # When systemd-networkd reconfigures, it deletes every rule that is neither its own nor the kernel's.
    commands.run("ip", "rule", "add", "priority", "100", *rule.split(), "protocol", "kernel", "prohibit")
    try:
        if folder.exists() and folder.stat().st_uid != needs.uid:  # the prefix has outlived its system
            shutil.rmtree(folder)
        folder.mkdir(0o700, exist_ok=True)
        os.chown(folder, needs.uid, -1)
        access.arrange(needs)
    except OSError as error:
        sys.exit(access.explain(error, home.prefix))
    except AgentError as error:
        sys.exit(str(error))
