"""The folder of models. Only those with rentbench's marker are ever deleted."""

import contextlib
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils.disks import MARKER
from ...plugin_utils.files import read_json, write_json
from ...plugin_utils.protocol.messages import DownloadRequest, WantedModel
from ...plugin_utils.protocol.weights import config_file
from .home import AgentError

SPARE_SHARE = 0.02


@dataclass(frozen=True)
class Download:
    id: str
    revision: str  # as the study names it
    commit: str  # that it must be at, if any
    generate: Mapping[str, int]  # the shape of a model with random weights
    prefer_mistral: bool  # where the repository has the weights in two formats
    folder: Path
    weights: bool = True

    @classmethod
    def of(cls, model: WantedModel, models_dir: str) -> "Download":
        own_folder = "@".join(filter(None, (model.id, model.revision))).replace("/", "--")
        own_folder += "+mistral" if model.prefer_mistral else ""
        own_folder += "" if model.weights else "+tokenizer"
        folder = Path(model.id) if model.id.startswith("/") else Path(models_dir, own_folder)
        return cls(model.id, model.revision, model.commit, model.generate, model.prefer_mistral, folder, model.weights)

    @property
    def marker(self) -> dict[str, Any]:
        return dict(read_json(self.folder / MARKER, {}))

    def mark(self, commit: str | None, size: int, *, complete: bool) -> None:
        write_json(self.folder / MARKER, {"id": self.id, "commit": commit, "size": size, "complete": complete})

    @property
    def complete(self) -> bool:
        if self.id.startswith("/"):
            return config_file([path.name for path in self.folder.glob("*.json")]) is not None
        marker = self.marker
        return bool(marker.get("complete")) and self.commit in ("", marker["commit"])


def queue_of(request: DownloadRequest) -> list[Download]:
    return [Download.of(model, request.models_dir) for model in request.queue]


def size_of(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # a finished file has just been renamed
            total += path.stat().st_size
    return total


def make_room(download: Download, size: int, keep: Collection[str], last_resort: Collection[str]) -> None:
    """Delete our own models, those no longer needed first and oldest first, until a download fits."""
    parent = download.folder.parent
    markers = sorted(parent.glob(f"*/{MARKER}"), key=lambda marker: marker.stat().st_mtime)
    others = [(read_json(marker)["id"], marker.parent) for marker in markers if marker.parent != download.folder]
    spare = [folder for name, folder in others if name not in keep]
    spare += [folder for name, folder in others if name in keep and name in last_resort]
    lacking = size * (1 + SPARE_SHARE) - size_of(download.folder) - shutil.disk_usage(parent).free
    still = lacking - sum(map(size_of, spare))
    if still > 0:
        raise AgentError(
            f"{download.id} needs {size / 1e9:.1f} GB, and {parent} is {still / 1e9:.1f} GB short."
            " Free some room, or set rentbench_models_dir to a larger disk."
        )
    for folder in spare:
        if lacking > 0:
            lacking -= size_of(folder)
            write_json(folder / MARKER, read_json(folder / MARKER) | {"complete": False})
            shutil.rmtree(folder)
