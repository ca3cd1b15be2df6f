"""How to reach each host of a sweep. SSH's arguments can run commands, so they stay out of the results folder."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from ..control.login import Login
from ..plugins.plugin_utils.files import read_json, write_json
from ..plugins.plugin_utils.protocol import wire
from ..plugins.plugin_utils.records.keys import digest
from ..plugins.plugin_utils.user_folders import state_folder


@dataclass(frozen=True)
class Access:
    login: Login
    prefix: str


def _path(sweep: str, host: str) -> Path:
    return state_folder() / "logins" / f"{digest(sweep, host)}.json"


def remember(sweep: str, host: str, access: Access) -> None:
    path = _path(sweep, host)
    with contextlib.suppress(OSError):  # `rentbench status` then says that it cannot ask the host
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_json(path, wire.encode(access))


def recall(sweep: str, host: str) -> Access | None:
    """None for a sweep that another user or computer ran."""
    try:
        return wire.decode(Access, read_json(_path(sweep, host)))
    except (OSError, ValueError):
        return None
