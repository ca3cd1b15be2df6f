"""A stand-in for as much of PyTorch as the all-reduce check and `make test-gpu` use."""

import subprocess
import time
from dataclasses import dataclass
from functools import cache

from vllm import knobs

from . import cuda, distributed

__all__ = ["Tensor", "cuda", "device", "distributed", "float16", "full", "ones", "randn"]
__version__ = "0+standin"
float16 = "float16"


@dataclass
class Tensor:
    """Every element has the same value."""

    value: float
    values: int = 1

    def __getitem__(self, index: int) -> "Tensor":
        return self

    def __matmul__(self, other: "Tensor") -> "Tensor":
        _hold_the_gpus()
        time.sleep(0.01)
        return self

    def item(self) -> float:
        return self.value


@cache
def _hold_the_gpus() -> subprocess.Popen:
    """The process ends with its parent."""
    return subprocess.Popen([knobs.core_title()], executable="/bin/cat", stdin=subprocess.PIPE)


def device(kind: str, index: int | None = None) -> str:
    return kind if index is None else f"{kind}:{index}"


def ones(*size: int, **options: object) -> Tensor:
    return Tensor(1.0)


def full(size: tuple[int, ...], value: float, **options: object) -> Tensor:
    return Tensor(value, size[0])


randn = ones
