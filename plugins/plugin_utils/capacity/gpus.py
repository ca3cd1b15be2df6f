"""What the estimates need to know of a machine's GPUs."""

from dataclasses import dataclass

from ..config.catalogue import GpuType


@dataclass(frozen=True)
class Gpus:
    name: str  # of their type, as runs are stored under it
    type: GpuType
    memory_mib: int | None  # of each
    nvlink: bool
