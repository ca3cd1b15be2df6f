import json
import os
import time
from types import SimpleNamespace

from vllm import knobs


def _cards() -> list[dict]:
    return json.loads((knobs.STATE / "hardware.json").read_text())["gpus"]


def is_available() -> bool:
    return (knobs.STATE / "hardware.json").exists()


def device_count() -> int:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return len(_cards() if visible is None else visible.split(","))


def get_device_properties(index: int) -> SimpleNamespace:
    card = _cards()[index]
    uuid, total = card["uuid"].removeprefix("GPU-"), (card["memory.total"] - 500) << 20
    return SimpleNamespace(name=card["name"], uuid=uuid, total_memory=total)


def set_device(device: int | str) -> None:
    if int(str(device).removeprefix("cuda:")) >= device_count():
        raise RuntimeError("CUDA error: invalid device ordinal")
    if error := knobs.read().cuda_error:
        raise RuntimeError(f"CUDA error: {error}")
    if device == 0:
        time.sleep(knobs.read().cuda_start_seconds)


def can_device_access_peer(device: int, peer: int) -> bool:
    return knobs.read().peer_access


def synchronize(device: object = None) -> None:
    """Nothing here is asynchronous."""
