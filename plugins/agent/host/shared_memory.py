"""The replicas' files in /dev/shm. One that an engine did not live to delete holds its memory until a reboot."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...module_utils.commands import read
from ...plugin_utils.protocol.serving import EngineProfile, Replica
from . import engine_user
from .home import AgentError, Home

FOLDER = Path("/dev/shm")
_OF_PYTHON_AND_NCCL = r"psm_\w+|nccl-\w+"


def note(home: Home, pids: Iterable[int], engine: EngineProfile) -> None:
    """Remember what these processes of the login have mapped. Once they are dead, nothing tells whose a file is."""
    # Only files with a known name: a replica also maps a model that its user keeps there.
    ours = re.compile(rf"{FOLDER}/(?:{engine.shared_memory_files}|{_OF_PYTHON_AND_NCCL})$", re.MULTILINE)
    known = set(home.read("shared-memory").get("files", ()))
    if new := {path for pid in pids for path in ours.findall(read(f"/proc/{pid}/maps"))} - known:
        home.write("shared-memory", {"files": sorted(known | new)})


def release(home: Home) -> None:
    for path in home.read("shared-memory").get("files", ()):
        Path(path).unlink(missing_ok=True)
    home.forget("shared-memory")
    if user := engine_user.find(home):
        user.delete_own(FOLDER)


def require_room(replicas: Sequence[Replica]) -> None:
    """For the KV caches in host memory. The previous replicas must be gone, since theirs count as used."""
    needed = sum(replica.shared_memory_bytes for replica in replicas)
    if not needed:
        return
    free = shutil.disk_usage(FOLDER).free
    if needed > free:
        raise AgentError(
            f"The replicas' KV caches in host memory need {needed / 1e9:.1f} GB of {FOLDER}, which has"
            f" {free / 1e9:.1f} GB free. Lower kv_memory_gb, or make room there."
        )
