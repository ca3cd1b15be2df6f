"""The prefix: where things are on a host."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...plugin_utils.files import MIB, read_json, write_json

LOG_TAIL_BYTES = MIB // 4
MIN_FREE_BYTES = 20 * MIB


class AgentError(Exception):
    """Something that the user is told, with its remedy."""


@dataclass(frozen=True)
class Home:
    prefix: Path

    @property
    def agent(self) -> str:
        return str(self.prefix / "agent.pyz")

    @property
    def traffic(self) -> Path:
        """The only place for users' prompts, and for the answers to them."""
        return self.prefix / "run/traffic"

    @property
    def engine_folder(self) -> Path:
        """The home and working directory of the engines' user. The login uses nothing that is in it."""
        return self.prefix / "engine"

    @property
    def registry_login(self) -> Path:
        """Holds a registry's password during a pull."""
        return self.prefix / "secrets/registry"

    @property
    def meetings(self) -> Path:
        """Where the ranks of an all-reduce check find each other."""
        return self.prefix / "run/meetings"

    @property
    def begin_lock(self) -> Path:
        """Held by the call that is starting something."""
        return self.prefix / "run/begin.lock"

    def runs(self, sweep: str) -> Path:
        return self.prefix / "runs" / sweep

    def log(self, program: str) -> Path:
        return self.prefix / "logs" / f"{program}.log"

    def logs(self) -> list[Path]:
        return sorted(self.prefix.glob("logs/*.log"))

    def log_tails(self) -> dict[str, str]:
        return {path.name: text for path in self.logs() if (text := tail(path))}

    def replica_folder(self, index: int) -> Path:
        """The working directory of what the login runs for a replica, which tells that from its other processes."""
        return self.prefix / "run" / f"replica-{index}"

    def read(self, state: str) -> dict[str, Any]:
        return dict(read_json(self.prefix / "run" / f"{state}.json", {}))

    def write(self, state: str, value: dict[str, Any]) -> None:
        write_json(self.prefix / "run" / f"{state}.json", value)

    def forget(self, state: str) -> None:
        (self.prefix / "run" / f"{state}.json").unlink(missing_ok=True)

    def disk_is_full(self) -> bool:
        return shutil.disk_usage(self.prefix).free < MIN_FREE_BYTES


def tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")
