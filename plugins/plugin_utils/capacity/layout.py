"""The layout rule: replicas = GPUs ÷ (TP × PP × DP)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from ..records.layout_label import layout_label

if TYPE_CHECKING:  # `make test-gpu` uses layouts without pydantic
    from ..config.model_shape import ModelShape


@dataclass(frozen=True)
class Layout:
    gpus: int
    tp: int = 1
    pp: int = 1
    expert_parallel: bool = False
    dp: int = 1  # engines in one replica, each with its own attention and KV cache. They share the experts.
    nodes: int = 1  # machines that serve a single replica together. `gpus` counts those of all.

    @property
    def size(self) -> int:
        """GPUs in one replica."""
        return self.tp * self.pp * self.dp

    @property
    def replicas(self) -> int:
        return self.gpus // self.size if self.nodes == 1 else int(self.gpus >= self.size)

    @property
    def engines(self) -> int:
        return self.replicas * self.dp

    @property
    def keyed(self) -> dict[str, object]:
        """As it goes into a key, to which DP and nodes at their defaults add nothing."""
        return {name: value for name, value in asdict(self).items() if (name, value) not in (("dp", 1), ("nodes", 1))}

    def settings_over(self, stated: Layout) -> str:
        """Return what to write in a study that has the `stated` layout, such as `tp: 4 and pp: 2`."""
        names = (name for name in ("nodes", "tp", "pp", "dp") if max(getattr(self, name), getattr(stated, name)) > 1)
        *first, last = [f"{name}: {getattr(self, name)}" for name in names] or [""]
        return f"{', '.join(first)} and {last}" if first else last

    @property
    def idle_gpus(self) -> int:
        return self.gpus - self.replicas * self.size

    def ports(self, base: int) -> list[int]:
        """Return where the replicas listen, given that NGINX listens on `base`."""
        return [base + 1 + replica for replica in range(self.replicas)]

    def __str__(self) -> str:
        return layout_label(self.replicas, self.tp, self.pp, self.expert_parallel, self.dp, self.nodes)


def needs_expert_parallel(shape: ModelShape | None, tp: int) -> bool:
    """Return whether TP would cut a quantised expert inside a group of weights, which vLLM refuses."""
    return bool(shape and shape.expert_width and shape.group_size and shape.expert_width % (tp * shape.group_size))


def spreads_experts(shape: ModelShape | None, tp: int, dp: int) -> bool:
    """Return what `expert_parallel: auto` comes to."""
    return dp > 1 or (tp > 1 and needs_expert_parallel(shape, tp))


def flaw(layout: Layout, shape: ModelShape) -> str | None:
    """Return why the model cannot be split this way on any GPU, with the remedy."""
    if not heads_split(shape, layout.tp):
        working = ", ".join(str(tp) for tp in range(1, 17) if heads_split(shape, tp))
        return (
            f"{shape.heads} heads and {shape.kv_heads} KV heads cannot be split at TP{layout.tp}. Set tp to {working}."
        )
    if layout.pp > shape.depth:
        return f"{shape.depth} layers cannot fill {layout.pp} pipeline stages. Lower pp."
    if layout.dp > 1 and not shape.experts:
        return "The model has no experts for DP ranks to share. Remove dp: spare GPUs get replicas of their own."
    if layout.expert_parallel and not shape.experts:
        return "The model has no experts to spread. Set expert_parallel to auto."
    ranks = layout.tp * layout.dp
    if ranks > 1 and needs_expert_parallel(shape, ranks) and not layout.expert_parallel:
        return f"{ranks} GPUs would cut the quantised experts inside a group. Set expert_parallel to auto."
    return None


def token_shards_flaw(layout: Layout, shape: ModelShape, shards: int) -> str | None:
    """Return why vLLM refuses decode context parallelism over so many GPUs.

    It takes the place of copies of KV heads.
    """
    copies = max(1, layout.tp // min(layer.attention.kv_heads for layer in shape.stack if layer.attention))
    if copies % shards:
        return f"At TP{layout.tp}, the copies of a KV head ({copies}) cannot be divided into {shards} shards."
    return None


def heads_split(shape: ModelShape, tp: int) -> bool:
    kv_heads = {layer.attention.kv_heads for layer in shape.kinds if layer.attention} or {shape.kv_heads}
    return shape.heads % tp == 0 and all(heads % tp == 0 or tp % heads == 0 for heads in kv_heads)


def every_layout(gpus: int, shape: ModelShape) -> Iterator[Layout]:
    """Yield each way to split the model that vLLM accepts and that fills at least one replica.

    DP comes only as vLLM's recipes use it: without PP, and with an equal number of whole experts on each GPU.
    """
    for tp in range(1, gpus + 1):
        spreading = (False, True) if tp > 1 else (False,)
        plain = (Layout(gpus, tp, pp, spread) for pp in range(1, gpus // tp + 1) for spread in spreading)
        ranks = (dp for dp in range(2, gpus // tp + 1) if shape.experts and shape.experts % (tp * dp) == 0)
        for layout in (*plain, *(Layout(gpus, tp, expert_parallel=True, dp=dp) for dp in ranks)):
            if flaw(layout, shape) is None:
                yield layout


def spanning_layouts(gpus: int, nodes: int, shape: ModelShape) -> Iterator[Layout]:
    """Yield the layouts that fill a team of machines with so many GPUs each.

    Only PP crosses the network, since it sends least.
    """
    for layout in every_layout(gpus * nodes, shape):
        if layout.size == layout.gpus and layout.dp == 1 and layout.pp % nodes == 0:
            yield replace(layout, nodes=nodes)
