"""Run the bridge for one provider. It has a home of its own, so the user's SkyPilot is neither read nor changed."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO

from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.files import locked, read_json, read_text, write_json, write_text
from ..plugins.plugin_utils.protocol import wire
from ..plugins.plugin_utils.records.keys import digest
from ..plugins.plugin_utils.text import one_line
from ..plugins.plugin_utils.user_folders import state_folder
from . import first_boot, installation
from .bridge.messages import ANYWHERE, PATIENCE_S, Reply, Request
from .leases import Lease
from .providers import Provider

KEY_DIGEST = "key-digest.json"  # in a lease's folder
LAUNCH_TIMEOUT_S = 1500
CONNECT_S = 5  # for a launch, since a refused key looks like a failed request
POLL_S = 0.25
_BRIDGE = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from bridge.main import main; main()"
_PASSED_ON = re.compile(r"USER|LOGNAME|LANG|LC_\w+|TMPDIR|SSL_CERT_\w+|\w+_CA_BUNDLE|(?i:(https?|all|no)_proxy)")


@dataclass(frozen=True)
class Order:
    """The machine to ask for."""

    instance: str
    disk_gb: int
    in_team: bool
    most_usd_per_hour: float | None
    allowance_s: float  # after which it ends itself, unless a heartbeat has come


@dataclass(frozen=True)
class SkyPilot:
    provider: Provider

    @property
    def home(self) -> Path:
        return state_folder() / "skypilot" / self.provider.name

    @property
    def ssh_key(self) -> Path:
        """The private key, which never leaves this computer."""
        return self.home / "ssh-key"

    def furnish(self) -> None:
        """Copy the provider's key to SkyPilot's home. If the user's key is gone, the last copy stays for releases."""
        self.home.mkdir(0o700, parents=True, exist_ok=True)
        with locked(self.home / "furnish.lock"):
            if not self.ssh_key.exists():
                keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "rentbench", "-f", str(self.ssh_key)]
                subprocess.run(keygen, stdin=subprocess.DEVNULL, check=True)
            if not self.provider.has_key:
                return
            for name in (self.provider.key, *self.provider.settings):
                self._copy(name)

    def launch(self, lease: Lease, order: Order, must_end: Callable[[], bool]) -> Reply:
        self.furnish()
        write_json(lease.folder / KEY_DIGEST, digest(self._key()))
        request, public_key = self._request(lease), self.ssh_key.with_suffix(".pub").read_text().strip()
        key = self.provider.key_in(self._key()) if self.provider.ends_with == "account key" else ""
        request = replace(
            request,
            regions=[ANYWHERE] if self.provider.rents_containers else lease.regions,
            instance=order.instance,
            disk_gb=order.disk_gb,
            public_key=public_key,
            first_boot=first_boot.text(self.provider, request.name, key, public_key, order.allowance_s),
            in_team=order.in_team,
            most_usd_per_hour=order.most_usd_per_hour,
        )
        return self._ask(request, lease, LAUNCH_TIMEOUT_S, must_end)

    def release(self, lease: Lease, patience_s: float, *, was_launching: bool) -> Reply:
        """End a machine, and wait until the provider no longer lists it."""
        if lease.asked_in.exists() and not lease.asked_in.read_text():
            return Reply()
        request = replace(self._request(lease), action="release", patience_s=patience_s, was_launching=was_launching)
        return self._ask(request, lease, patience_s + PATIENCE_S, must_end=lambda: False)

    def answers(self, lease: Lease) -> bool:
        """Return whether the provider can be asked about a machine."""
        request = replace(self._request(lease), action="look", patience_s=0)
        return not self._ask(request, lease, PATIENCE_S, must_end=lambda: False).problem

    def has_another_key(self, lease: Lease) -> bool:
        """Return whether the key has changed since the machine was rented."""
        with contextlib.suppress(OSError, ValueError):
            return read_json(lease.folder / KEY_DIGEST) not in (None, digest(self._key()))
        return False

    def _copy(self, name: str) -> None:
        original, copy = Path.home() / name, self.home / name
        if not original.is_file():
            copy.unlink(missing_ok=True)
            return
        text = read_text(original)
        if name == self.provider.key and self.provider.key_file:
            text = self.provider.key_file.format(self.provider.key_in(text))
        write_text(copy, text)
        copy.chmod(0o600)

    def _key(self) -> str:
        path = self.home / self.provider.key
        return path.read_text(errors="replace") if path.is_file() else ""

    def _request(self, lease: Lease) -> Request:
        name = f"{lease.name}-{os.getuid():08x}"
        return Request("launch", lease.provider, name, lease.regions, str(lease.folder), str(Path.home()), CONNECT_S)

    def _ask(self, request: Request, lease: Lease, timeout_s: float, must_end: Callable[[], bool]) -> Reply:
        """Pipes carry the request and the reply, so neither is on a command line, and a full disk stops neither."""
        python, deadline = installation.python(), time.monotonic() + timeout_s
        with (
            self._open_log(lease) as log,
            subprocess.Popen(
                [python, "-I", "-c", _BRIDGE],
                cwd=self.home,
                env=self._environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C must not cut a release short
            ) as bridge,
        ):
            assert bridge.stdin and bridge.stdout
            try:
                os.write(bridge.stdin.fileno(), json.dumps(asdict(request)).encode() + b"\n")
                while bridge.poll() is None:
                    if must_end():
                        return Reply("cancelled")
                    if time.monotonic() > deadline:
                        return Reply("error", [f"it did not finish within {timeout_s / 60:.0f} minutes"])
                    time.sleep(POLL_S)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(bridge.pid, signal.SIGKILL)
            answer = bridge.stdout.read()
        try:
            reply = wire.decode(Reply, json.loads(answer))
        except ValueError:
            return Reply("error", [f"SkyPilot gave no answer, and its exit status is {bridge.returncode}"])
        return replace(reply, said=[self._presentable(words) for words in reply.said])

    def _open_log(self, lease: Lease) -> IO[str]:
        try:
            return (self.home / f"{lease.name}.log").open("a")
        except OSError:  # the disk is full
            return Path(os.devnull).open("a")

    def _environment(self) -> dict[str, str]:
        """Return SkyPilot's environment. Most of the user's variables are left out: they may be keys or settings."""
        own = {"HOME": str(self.home), "PATH": os.environ["PATH"], "SKYPILOT_DISABLE_USAGE_COLLECTION": "1"}
        passed_on = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
        return passed_on | self.provider.environment | own

    def _presentable(self, said: str) -> str:
        keys = re.findall(r"[\w.+/-]{24,}", self._key())
        return " ".join(one_line(secrets.hide(said, keys)).split())[:500].rstrip(".")
