"""The user that runs whatever may run a model's own code. It cannot read the login's keys, or become root.

Neither a login nor a container's root may look into another user's processes. So what they left is found by its owner.
"""

import contextlib
import json
import os
import pwd
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from ...module_utils import engine_account, machine
from ...module_utils.commands import as_root, read
from . import acl, confinement, keeper
from .access import Needs
from .home import AgentError, Home
from .processes import alive

# Beside the homes, these are where providers and SkyPilot save a container's variables for its logins.
_CLOSED = ("/root", "/etc/environment", "/etc/profile.d", "/etc/rp_environment", "/etc/security/pam_env.conf")
_PLAIN_ENV = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}


class KeptProcess(subprocess.Popen[bytes]):
    """A program under `keeper`. Signals go to its whole process group, which also ends when this process does."""

    def tell(self, message: object) -> None:
        assert self.stdin
        with contextlib.suppress(BrokenPipeError):
            self.stdin.write(json.dumps(message).encode() + b"\n")
            self.stdin.flush()

    def send_signal(self, sig: int) -> None:
        self.tell(sig)


@dataclass(frozen=True)
class EngineUser:
    home: Home
    account: pwd.struct_passwd

    @property
    def uid(self) -> int:
        return self.account.pw_uid

    def admit(self, trees: Iterable[str], model: str, named: Iterable[str], own: Iterable[str]) -> None:
        """Open these to the user, as `access` describes, in place of what was open before."""
        kv_folders, is_only_user = self.home.read("kv-stores"), os.geteuid() == 0 and machine.is_container()
        needs = Needs(
            self.uid,
            trees=[sys.executable, keeper.__file__, str(self.home.prefix / "python"), *trees],
            models=[model],
            named=[sys.base_prefix, str(self.home.engine_folder), *kv_folders, *named],
            closed=[str(Path.home()), *_CLOSED],
            own=["/"] if is_only_user else [str(self.home.prefix), *kv_folders, *own],
        )
        done = subprocess.run(
            [*as_root(), sys.executable, self.home.agent, "run", "admit"],
            input=json.dumps(asdict(needs)),
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise AgentError(
                f"The engines cannot be kept apart from this login's files: {done.stderr.strip()[-1000:]}\n"
                "If you trust the models, and the host holds no key, you can set runtime_engine_user to false."
            )

    def allow_writing(self, folder: Path) -> None:
        """The folder is the login's, which must not trust what it finds there afterwards."""
        acl.set_rights(folder, self.uid, acl.READ | acl.WRITE | acl.ENTER, may_chmod=True)

    def bytecode_env(self, venv: str) -> dict[str, str]:
        """With this variable Python ignores all other bytecode, so an environment that has its own gets none."""
        if not venv or not Path(venv, engine_account.UNCOMPILED).exists():
            return {}
        return {"PYTHONPYCACHEPREFIX": str(self.home.engine_folder / "cache/python")}

    def start(self, argv: Sequence[str], env: Mapping[str, str], stdin: str = "") -> KeptProcess:
        """Start a program in the user's folder. It must have been admitted."""
        python, name = str(Path(sys.executable).resolve()), self.account.pw_name
        process = KeptProcess(
            [*self._as_user(), python, "-I", "-S", keeper.__file__],
            env=_PLAIN_ENV,
            cwd="/",
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        own = {"HOME": str(self.home.engine_folder), "USER": name, "LOGNAME": name}
        process.tell([list(argv), {**env, **own}, stdin])
        return process

    def run(self, *argv: str) -> bytes:
        """Run one of the system's small programs, and return its output. A failure is ignored."""
        return subprocess.run(
            [*self._as_user(), *argv],
            env=_PLAIN_ENV,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            check=False,
        ).stdout

    def cannot_use(self, devices: Iterable[Path]) -> list[str]:
        """Return those that the user, with its groups, may not both read and write."""
        script = 'for path; do test -r "$path" && test -w "$path" || echo "$path"; done'
        return self.run("sh", "-c", script, "sh", *map(str, devices)).decode().splitlines()

    def _as_user(self) -> list[str]:
        return confinement.command(self.uid, self.account.pw_gid)

    def processes(self) -> list[psutil.Process]:
        return [process for process in psutil.process_iter() if self._owns(process)]

    def program_under(self, pid: int) -> int | None:
        """Return the process that `start` began for this one. It is the user's first after the keeper."""
        with contextlib.suppress(psutil.Error, IndexError):
            return [child.pid for child in psutil.Process(pid).children(recursive=True) if self._owns(child)][1]
        return None

    def _owns(self, process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            return process.uids().real == self.uid and alive(process)
        return False

    def kill_all(self) -> None:
        """In one step, so that no process escapes by forking."""
        self.run("sh", "-c", "kill -s KILL -- -1")

    def delete_own(self, folder: Path) -> None:
        """Delete what the user has made in a folder, which the login may not."""
        for path in folder.glob("*"):
            with contextlib.suppress(FileNotFoundError):
                if path.lstat().st_uid == self.uid:
                    self.run("find", str(folder), "-mindepth", "1", "-uid", str(self.uid), "-delete")
                    return


def find(home: Home) -> EngineUser | None:
    name = read(home.prefix / engine_account.FILE)
    account = engine_account.find(name) if name else None
    return EngineUser(home, account) if account else None


def for_starting(home: Home) -> EngineUser | None:
    """Return None only where engines are meant to run as the login."""
    user = find(home)
    if not user and os.path.lexists(home.prefix / engine_account.FILE):
        raise AgentError("The engines' user is gone from this host. Run the sweep or provision.yml again.")
    return user
