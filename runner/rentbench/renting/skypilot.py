"""Run SkyPilot for one provider. It has a home of its own, because it copies every key there to the machine."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.files import locked, read_json, write_bytes, write_json, write_text
from ..plugins.plugin_utils.protocol import wire
from ..plugins.plugin_utils.records.keys import digest
from ..plugins.plugin_utils.text import one_line
from ..plugins.plugin_utils.user_folders import state_folder
from . import installation, listings
from .leases import Lease
from .listings import Listing
from .providers import Provider

BRIDGE = Path(__file__).with_name("bridge.py")
KEY_DIGEST = "key-digest.json"  # in a lease's folder
LAUNCH_TIMEOUT_S = 1800
PATIENCE_S = 300  # for a release
POLL_S = 0.25
_PASSED_ON = re.compile(r"USER|LOGNAME|LANG|LC_\w+|TMPDIR|SSL_CERT_\w+|\w+_CA_BUNDLE|(?i:(https?|all|no)_proxy)")
_SETTINGS = {
    "SKYPILOT_DISABLE_USAGE_COLLECTION": "1",
    "SKYPILOT_DISABLE_LOCAL_API_SERVER": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # A launch builds a wheel of SkyPilot. To pip, this value means building it with the pinned tools.
    "PIP_NO_BUILD_ISOLATION": "0",
    "PIP_NO_INDEX": "1",
}


class SkyPilotError(Exception):
    def __init__(self, problem: str, said: str) -> None:
        super().__init__(said)
        self.problem = problem  # key, unavailable, unconfirmed, cancelled or error


@dataclass(frozen=True)
class SshAccess:
    """How to log in to a new machine."""

    address: str
    port: int
    user: str
    key: str
    region: str = ""


def task(listing: Listing, disk_gb: int, job: str) -> dict[str, Any]:
    """Return SkyPilot's task for a machine. Its daemon ends the machine a minute after the job has ended."""
    return {
        "run": job,
        "resources": {
            "instance_type": listing.instance,
            "disk_size": disk_gb,
            "autostop": {"idle_minutes": 1, "down": True, "wait_for": "jobs"},
            "ordered": [{"infra": f"{listing.provider}/{region}"} for region in listing.regions],
        },
    }


@dataclass(frozen=True)
class SkyPilot:
    provider: Provider

    @property
    def home(self) -> Path:
        return state_folder() / "skypilot" / self.provider.name

    def log(self, lease: Lease) -> Path:
        return self.home / f"{lease.name}.log"

    def furnish(self) -> None:
        """Copy the provider's key to SkyPilot's home. If the user's key is gone, the last copy stays for releases."""
        self.home.mkdir(0o700, parents=True, exist_ok=True)
        with locked(self.home / "furnish.lock"):
            config = {"allowed_clouds": [self.provider.name], "nebius": {"use_personal_pricing": False}}
            write_json(self.home / ".sky/config.yaml", config)
            if not self.provider.has_key:
                return
            for name in (self.provider.key, *self.provider.settings):
                if (Path.home() / name).is_file():
                    write_bytes(self.home / name, (Path.home() / name).read_bytes())
                    (self.home / name).chmod(0o600)
                else:
                    (self.home / name).unlink(missing_ok=True)

    def launch(self, lease: Lease, wanted: Mapping[str, Any], must_end: Callable[[], bool]) -> SshAccess:
        self.furnish()
        with locked(self.home / "furnish.lock"):  # it rents by the very list that the user was shown
            prices = self.home / ".sky/catalogs" / listings.PATH.format(provider=lease.provider)
            write_text(prices, listings.download(lease.provider))
            write_json(lease.folder / KEY_DIGEST, digest(self._key()))
        request = {"task": wanted, "was_launching": True, "patience_s": PATIENCE_S}
        return wire.decode(SshAccess, self._ask("launch", lease, request, LAUNCH_TIMEOUT_S, must_end))

    def release(self, lease: Lease, patience_s: float, *, was_launching: bool) -> None:
        """End a machine, and wait until the provider no longer lists it."""
        request = {"was_launching": was_launching, "patience_s": patience_s}
        self._ask("release", lease, request, patience_s + PATIENCE_S, must_end=lambda: False)

    def has_another_key(self, lease: Lease) -> bool:
        """Return whether the key has changed since the machine was rented."""
        with contextlib.suppress(OSError, ValueError):
            return read_json(lease.folder / KEY_DIGEST) not in (None, digest(self._key()))
        return False

    def _key(self) -> str:
        path = self.home / self.provider.key
        return path.read_text(errors="replace") if path.is_file() else ""

    def _ask(
        self, action: str, lease: Lease, request: Mapping[str, Any], timeout_s: float, must_end: Callable[[], bool]
    ) -> dict[str, Any]:
        python, answer = installation.python_for(self.provider.name), lease.folder / f"{action}-{os.getpid()}.json"
        regions = lease.regions if self.provider.lists_by_region else lease.regions[:1]
        about = {"name": lease.name, "provider": lease.provider, "regions": regions, "reply": str(answer)}
        answer.unlink(missing_ok=True)
        deadline = time.monotonic() + timeout_s
        with (
            self.log(lease).open("a") as log,
            subprocess.Popen(
                [python, "-I", BRIDGE, action, json.dumps({**request, **about})],
                cwd=self.home,
                env=self._environment(python),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must not cut a release short
            ) as bridge,
        ):
            try:
                while bridge.poll() is None:
                    if must_end():
                        raise SkyPilotError("cancelled", "it was cancelled")
                    if time.monotonic() > deadline:
                        raise SkyPilotError("error", f"it did not finish within {timeout_s / 60:.0f} minutes")
                    time.sleep(POLL_S)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(bridge.pid, signal.SIGKILL)
        try:
            reply: dict[str, Any] = json.loads(answer.read_bytes())
        except (OSError, ValueError):  # a full disk leaves an empty file
            reply = {"problem": "error", "said": f"SkyPilot gave no answer, and its exit status is {bridge.returncode}"}
        if "problem" in reply:
            raise SkyPilotError(reply["problem"], self._presentable(reply["said"]))
        return reply

    def _environment(self, python: Path) -> dict[str, str]:
        """Return SkyPilot's environment. Most of the user's variables are left out: they may be keys or settings."""
        own = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join((str(python.parent), *os.get_exec_path())),
            "SKYPILOT_USER_ID": f"{os.getuid():08x}",  # part of a machine's name, which must not depend on the home
        }
        return {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)} | _SETTINGS | own

    def _presentable(self, said: str) -> str:
        keys = re.findall(r"[\w.+/-]{16,}", self._key())
        return " ".join(one_line(secrets.hide(said, keys)).split())[-300:].rstrip(".")
