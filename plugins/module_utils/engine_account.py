"""The system account that a prefix's engines run as.

Each prefix has its own, so that all of an account's processes and shared memory can be taken for that prefix's.
"""

from __future__ import annotations

import os
import pwd
import random
import zlib
from collections.abc import Sequence
from pathlib import Path

from .commands import as_root, run

FILE = "engine-user"  # holds the account's name. Without it, engines run as the login.
UNCOMPILED = ".uncompiled"  # marks an environment without bytecode, which the account cannot write there
# The usual ids of system accounts could match the owner of something that a container has mounted, such as a socket.
_FIRST_ID, _LAST_ID = 60600, 61100
_SPARE_IDS = 20  # for other prefixes on the same host


class AccountError(Exception):
    """The account cannot be made or used."""


def name_for(prefix: Path) -> str:
    return f"rentbench-{zlib.crc32(os.fsencode(prefix)):08x}"


def find(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def become(uid: int, gid: int, groups: Sequence[int], *, locks_memory: bool) -> list[str]:
    """Return the words by which root runs the command after them as the account, with no way back."""
    ids = [f"--reuid={uid}", f"--regid={gid}", f"--groups={','.join(map(str, (gid, *groups)))}"]
    kept = ["--inh-caps=+ipc_lock", "--ambient-caps=+ipc_lock"] if locks_memory else []
    return ["setpriv", *ids, "--no-new-privs", *kept, "--"]


def create(name: str) -> None:
    """Nobody can log in to it: it has no password, no shell, and no home that could hold an SSH key."""
    options = ["--system", "--user-group", "--no-create-home", "--home-dir=/nonexistent", "--shell=/usr/sbin/nologin"]
    # useradd counts down from the top. Containers that share /dev/shm would otherwise all get the same id.
    top = random.randint(_FIRST_ID + _SPARE_IDS, _LAST_ID)
    limits = {"SYS_UID_MIN": _FIRST_ID, "SYS_UID_MAX": top, "SYS_GID_MIN": _FIRST_ID, "SYS_GID_MAX": top}
    ids = (f"--key={key}={value}" for key, value in limits.items())
    done = run(*as_root(), "useradd", *options, *ids, name)
    if not done.ok:
        raise AccountError(done.text.strip() or "useradd is not installed")
