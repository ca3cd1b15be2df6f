"""A stand-in for as much of PyTorch as an all-reduce check uses."""

from dataclasses import dataclass

from . import cuda, distributed

__all__ = ["Tensor", "cuda", "device", "distributed", "ones"]


@dataclass
class Tensor:
    """Every element has the same value."""

    value: float

    def __getitem__(self, index: int) -> "Tensor":
        return self

    def item(self) -> float:
        return self.value


def device(kind: str, index: int | None = None) -> str:
    return kind if index is None else f"{kind}:{index}"


def ones(*size: int, **options: object) -> Tensor:
    return Tensor(1.0)
