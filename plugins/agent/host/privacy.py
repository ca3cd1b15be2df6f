"""The secrets that this host has been given. Programs print their arguments, so any log can hold one."""

import contextlib
import json

from ...module_utils import commands, environment
from ...plugin_utils import secrets
from .home import Home


def known(home: Home) -> set[str]:
    settings = json.loads(commands.read(home.prefix / environment.FILE) or "{}")
    return secrets.find([settings, home.read("serving"), home.read("bench")])


def clean_logs(home: Home) -> None:
    """Of the programs that have been given secrets. They must have ended."""
    given = known(home)
    for path in [*home.prefix.glob("logs/replica-*.log"), home.log("bench")] if given else ():
        with contextlib.suppress(OSError):  # a full disk must not keep the host from stopping
            path.write_text(secrets.hide(path.read_text(errors="replace"), given))
