"""The weights that each GPU of a replica holds, once the engine has loaded, converted and split the checkpoint."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

from ..config.model_shape import ModelShape
from . import paging
from .layout import Layout
from .options import EngineOptions

GB = 1e9


@dataclass(frozen=True)
class LoadedWeights:
    """Sizes are in bytes. Those of the parts are for a GPU that has its share of every layer, as without PP."""

    shape: ModelShape
    layout: Layout
    options: EngineOptions
    gpu: str  # its title

    @property
    def bytes_each(self) -> float:
        """Of a weight in the linear layers. A checkpoint that is quantised already is loaded as it is."""
        stored = self.shape.weights.bytes_each
        return stored if stored < 2 else self.options.weight_bytes or self.options.value_bytes

    @property
    def _scale(self) -> float:
        return GB * self.bytes_each / self.shape.weights.bytes_each

    @property
    def table(self) -> float:
        """The embeddings, or the output's table. Neither is quantised."""
        parts = self.shape.weights
        return parts.embedding_gb * GB * self.options.value_bytes / max(2, parts.bytes_each) / self.layout.tp

    @cached_property
    def experts(self) -> float:
        """They are spread over the TP and DP ranks alike: whole with expert parallelism, and otherwise in slices."""
        shape, ranks = self.shape, self.layout.tp * self.layout.dp
        if not (shape.experts and shape.expert_width and shape.width):
            return 0
        whole = self.layout.expert_parallel
        share = math.ceil(shape.experts / ranks) / shape.experts if whole else 1 / ranks
        sides = shape.width, shape.expert_width / (1 if whole else ranks)
        steps = _mxfp4_steps(self.gpu) if shape.weights.mxfp4 else sides
        padding = math.prod(math.ceil(side / step) * step / side for side, step in zip(sides, steps, strict=True))
        return shape.weights.expert_gb * self._scale * share * padding

    @cached_property
    def others(self) -> float:
        """Attention and dense layers, which every DP rank has a copy of."""
        shape, parts, tp = self.shape, self.shape.weights, self.layout.tp
        tables = parts.embedding_gb * (1 if parts.tied else 2)
        split = max(0, shape.size_gb - tables - parts.expert_gb - parts.unsplit_gb - parts.unused_gb)
        ranks = tp * self.layout.dp if shape.is_guessed else tp  # most of it may be experts
        return (split / ranks + parts.unsplit_gb) * self._scale + self._copied_kv_heads

    @property
    def _copied_kv_heads(self) -> float:
        layers = (layer.attention for layer in self.shape.stack if layer.attention and not layer.attention.latent)
        values = sum(max(0, 1 - layer.kv_heads / self.layout.tp) * layer.head_values for layer in layers)
        return values * self.shape.width * self.bytes_each

    @cached_property
    def by_stage(self) -> list[float]:
        """The first stage also has the embeddings, and the last has the output's table."""
        depth, pp = self.shape.depth, self.layout.pp
        held = [(self.experts + self.others) * len(layers) / depth for layers in paging.stages(depth, pp)]
        held[0] += self.table
        held[-1] += 0 if pp == 1 and self.shape.weights.tied else self.table
        return [max(0, size - self.options.offloaded_bytes) for size in held]


def _mxfp4_steps(gpu: str) -> tuple[int, int]:
    """Return the multiples to which the two sides of an MXFP4 expert are padded. Hopper has kernels of its own."""
    return (1, 64) if re.match(r"G?H[12]00", gpu) else (256, 128)
