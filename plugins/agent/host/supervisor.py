"""The prefix's own supervisord, which is started when first needed."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from typing import Any
from xmlrpc.client import Fault, ServerProxy

import psutil
from supervisor.xmlrpc import Faults, SupervisorTransport

from .home import AgentError, Home
from .processes import alive

_ALIVE = ("STARTING", "RUNNING", "STOPPING")
_SECRETS = ("HF_TOKEN", "RENTBENCH_REGISTRY_PASSWORD")  # a local connection passes on the controller's variables


def wait_for(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def is_listening(address: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


def _address(program: str) -> str:
    return f"replica:{program}" if program.startswith("replica-") else program


class Supervisor:
    def __init__(self, home: Home) -> None:
        self._home = home

    def _call(self, method: str, *arguments: object) -> Any:
        transport = SupervisorTransport(None, None, f"unix://{self._home.prefix}/run/supervisor.sock")
        try:
            return getattr(ServerProxy("http://localhost", transport=transport).supervisor, method)(*arguments)
        except Fault as fault:
            if fault.faultCode in (Faults.NOT_RUNNING, Faults.ALREADY_STARTED, Faults.SHUTDOWN_STATE):
                return None
            if fault.faultCode == Faults.BAD_NAME:
                raise AgentError(
                    "Another version of rentbench left this host running. Run `rentbench stop`, and run again."
                ) from None
            raise AgentError(f"supervisord refused {method}: {fault.faultString}") from None
        finally:
            transport.close()

    def pid(self) -> int | None:
        try:
            pid: int | None = self._call("getPID")
        except OSError:
            return None
        return pid

    def running(self, *among: str) -> dict[str, int]:
        """Return the programs that are alive, and their process ids.

        A caller that polls names those that it cares for, since asking for all takes several times as much CPU time.
        """
        try:
            named = [self._call("getProcessInfo", _address(program)) for program in among]
            programs = named or self._call("getAllProcessInfo") or []
        except OSError:
            return {}
        return {one["name"]: one["pid"] for one in programs if one and one["statename"] in _ALIVE}

    def launch(self) -> bool:
        """Start supervisord unless it is up. Returns whether it had to."""
        if self.pid():
            return False
        prefix = self._home.prefix
        for folder in ("logs", "run"):
            (prefix / folder).mkdir(exist_ok=True)
            (prefix / folder).chmod(0o700)  # a study's arguments can hold a password
        started = subprocess.run(
            [prefix / "tools/bin/python", "-m", "supervisor.supervisord", "-c", prefix / "supervisord.conf"],
            env={name: value for name, value in os.environ.items() if name not in _SECRETS},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        if not wait_for(self.pid, 0 if started.returncode else 30):
            raise AgentError(f"supervisord did not start. {started.stderr.strip()}")
        return True

    def start(self, programs: Iterable[str]) -> None:
        """Each program begins a new log, so that an old error or warning is not taken for its own."""
        self.launch()
        for program in programs:
            self._home.log(program).write_bytes(b"")
            self._call("startProcess", _address(program), False)

    def stop(self, programs: Iterable[str]) -> bool:
        """Returns whether any was running."""
        alive = self.running().keys() & set(programs)
        for program in alive:
            self._call("stopProcess", _address(program), False)
        if not wait_for(lambda: not alive or not self.running(*alive), 120):
            raise AgentError(f"{', '.join(sorted(alive))} outlived SIGKILL. Ask the provider to restart the machine.")
        return bool(alive)

    def signal(self, program: str, name: str) -> None:
        if program in self.running():
            self._call("signalProcess", _address(program), name)

    def shut_down(self) -> bool:
        pid = self.pid()
        if pid is None:
            return False
        process = psutil.Process(pid)
        self.stop(self.running())  # by itself, supervisord would take a second over each program in its file
        self._call("shutdown")
        wait_for(lambda: not alive(process), 60)
        return True
