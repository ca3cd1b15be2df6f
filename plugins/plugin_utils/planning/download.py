"""The weights that a job needs on its host."""

from dataclasses import dataclass, field

from ..config.model_shape import ModelShape


@dataclass(frozen=True)
class Download:
    """Two are equal where one download serves both."""

    model: str
    revision: str
    shape: ModelShape | None = field(compare=False)

    @property
    def is_generated(self) -> bool:
        """Whether the host makes random weights, and downloads none."""
        return bool(self.shape and self.shape.generated)

    @property
    def size_gb(self) -> float:
        if self.shape is None or self.is_generated or self.shape.weights_missing or self.model.startswith("/"):
            return 0
        return self.shape.size_gb
