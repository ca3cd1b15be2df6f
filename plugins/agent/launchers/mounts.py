"""What a container sees of the host's files. Its user may be root, so file modes keep nothing from it."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..host import access, confinement
from ..host.home import AgentError

_OF_THE_IMAGE = ("bin", "dev", "etc", "lib", "lib64", "proc", "run", "sbin", "sys", "usr")
_MODEL_FILES = ("config.json", "params.json", "adapter_config.json", "*.gguf")


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    writable: bool = False


def of_model(path: Path) -> list[Mount]:
    """Return a model's folder, and what its links lead to."""
    folder = path.resolve()
    mounts = [Mount(str(folder), str(path))]
    for link in sorted(one for one in folder.rglob("*") if one.is_symlink() and one.exists()):
        source = link.resolve()
        inside = Path(os.path.normpath(path / link.parent.relative_to(folder) / link.readlink()))
        if inside.is_relative_to(path):
            continue
        if not (source.is_file() and (access.belongs_to_model(folder, source) or _is_public(source))):
            raise AgentError(
                f"The model's link {link} leads out of its folder to {source}, which a container is not given."
                " Delete the link. If the model needs what it leads to, put a copy in its place."
            )
        mounts.append(Mount(str(source), str(inside)))
    return mounts


def _is_public(file: Path) -> bool:
    is_reached = all(folder.stat().st_mode & stat.S_IXOTH for folder in file.parents)
    return is_reached and bool(file.stat().st_mode & stat.S_IROTH) and not file.is_relative_to(Path.home().resolve())


def for_replica(model: str, words: Iterable[str]) -> list[Mount]:
    """Return the model, and the other models and readable files that these arguments or values name.

    Any other path is the image's own, even where the host has it too.
    """
    mounts = of_model(Path(model))
    for path in map(Path, confinement.named_paths(words)):
        is_the_images = len(path.parts) < 2 or path.parts[1] in _OF_THE_IMAGE
        if is_the_images or path.is_relative_to(model) or not os.access(path, os.R_OK):
            continue
        if path.is_file() and path.stat().st_mode & stat.S_IROTH:
            mounts.append(Mount(str(path.resolve()), str(path)))
        elif _is_model(path):
            mounts += of_model(path)
    return list({mount.target: mount for mount in mounts}.values())


def _is_model(folder: Path) -> bool:
    holds_home = Path.home().resolve().is_relative_to(folder.resolve())
    return folder.is_dir() and not holds_home and any(any(folder.glob(pattern)) for pattern in _MODEL_FILES)
