"""What the estimates need to know of a machine's GPUs."""

import re
from dataclasses import dataclass

from ..config.catalogue import GpuType

_BEFORE_ADA = re.compile(
    r"\b(a\d{1,3}g?|(rtx ?)?a\d{4}|rtx ?[23]0[5-9]0|[pv]100|t4)(?!\d)|^a100|quadro|titan", re.IGNORECASE
)


@dataclass(frozen=True)
class Gpus:
    name: str  # of their type, as runs are stored under it
    type: GpuType
    memory_mib: int | None  # of each
    nvlink: bool


def is_before_ada(name: str) -> bool:
    """Return whether a GPU's name shows that it is too old to compute in fp8."""
    return bool(_BEFORE_ADA.search(name))
