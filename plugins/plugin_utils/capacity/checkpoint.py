"""What a folder's files say of the size of its weights, when some of them may not have been downloaded."""

import re
from collections.abc import Collection, Mapping
from typing import Any

POINTER_BYTES = 1024  # Git LFS keeps its pointers below this size
_WEIGHTS = re.compile(r"(?!training_args\.bin).+\.(safetensors|bin|pt)")
_SHARD = re.compile(r"-\d+-of-(\d+)\.")


def has_weights(name: str) -> bool:
    return bool(_WEIGHTS.fullmatch(name))


def index_file(names: Collection[str]) -> str | None:
    """Return the index of the weights that are there, or any index if there are none."""
    formats = tuple(f".{name.rpartition('.')[2]}.index.json" for name in names if has_weights(name))
    return min((name for name in names if name.endswith(formats or ".index.json")), default=None)


def pointed_size(content: bytes) -> int | None:
    """Return the size of the file that a Git LFS pointer stands for, or None for any other content."""
    found = re.match(rb"version https://git-lfs.*^size (\d+)", content, re.DOTALL | re.MULTILINE)
    return int(found[1]) if found else None


def lacks_shards(sizes: Mapping[str, int], index: Mapping[str, Any]) -> bool:
    """Return whether a shard is absent or empty, by the checkpoint's index or else by the numbers in their names."""
    present = {name for name, size in sizes.items() if size and has_weights(name)}
    if isinstance(index.get("weight_map"), dict) and index["weight_map"]:
        return any(str(name) not in present for name in index["weight_map"].values())
    return any(int(shard[1]) > len(present) for shard in map(_SHARD.search, sizes) if shard)


def stated_size(index: Mapping[str, Any]) -> int | None:
    metadata = index.get("metadata")
    size = metadata.get("total_size") if isinstance(metadata, dict) else None
    return int(size) if isinstance(size, int | float) and 0 < size < 1e15 else None
