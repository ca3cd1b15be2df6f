"""Starting the watcher of `idle` again after a reboot, by a systemd unit that runs it as the login.

A container has nothing of the kind: what starts with it is its provider's choice.
"""

from __future__ import annotations

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

from . import commands, engine_account, idle, locks, machine

_UNITS = Path("/etc/systemd/system")
_UNIT = """# Written by rentbench. It does nothing once the host has been stopped.
[Unit]
Description=Run rentbench_on_idle when the controller has gone
RequiresMountsFor="{prefix}"
ConditionPathExists={prefix}/{order}
[Service]
User={uid}
WorkingDirectory={prefix}/{saved.parent}
ExecStart="{python}" -B -m {saved.name}.idle
Restart=on-failure
RestartSec=10
[Install]
WantedBy=multi-user.target
"""


def _unit_text(prefix: Path) -> str:
    folder, python = (str(path).replace("%", "%%") for path in (prefix, sys.executable))
    return _UNIT.format(prefix=folder, order=idle.ORDER, uid=os.geteuid(), python=python, saved=Path(idle.SAVED))


def keep_armed(prefix: Path, command: str, timeout_s: float) -> bool:
    """Save the armed watcher for the next boot. Return whether the host has systemd and root, which that needs."""
    if not (machine.has_systemd() and _install_unit(prefix)):
        return False
    saved = prefix / idle.SAVED
    for folder in (saved.parent, saved):
        folder.mkdir(0o700, exist_ok=True)
    for module in (commands, locks, idle):  # nothing of rentbench's need be installed yet
        _write(saved / f"{module.__name__.rpartition('.')[2]}.py", inspect.getsource(module))
    _write(prefix / idle.ORDER, json.dumps({"command": command, "timeout_s": timeout_s, "env": dict(os.environ)}))
    for path in (saved, saved.parent, prefix / idle.FILE):
        idle.sync(path)
    return True


def _write(path: Path, text: str) -> None:
    path.touch(0o600)
    if path.stat().st_mode & 0o077:
        raise OSError("its disk ignores file modes, so on_idle would not be private")
    path.write_text(text)
    idle.sync(path)


def _install_unit(prefix: Path) -> bool:
    unit, text = _UNITS / f"{engine_account.name_for(prefix)}-idle.service", _unit_text(prefix)
    if commands.read(unit) == text and (_UNITS / "multi-user.target.wants" / unit.name).exists():
        return True
    script = 'umask 022; cat >"$1" && systemctl enable --no-reload "$2" && sync "$1" "$3"/multi-user.target.wants'
    argv = [*commands.as_root(), "sh", "-c", script, "sh", str(unit), unit.name, str(_UNITS)]
    try:
        subprocess.run(argv, input=text, text=True, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    return True
