"""Which GPUs and cores each replica gets: GPUs that share NVLink, else a PCIe switch, else a NUMA node."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from ..errors import InputError
from ..protocol.probe import Gpu, Probe

Link = Literal["nvlink", "pcie"]

_PCIE_PATHS = ("PIX", "PXB", "PHB", "NODE", "SYS")  # nearest first
_ENOUGH_CORES_PER_GPU = 4


@dataclass(frozen=True)
class GpuGroup:
    """One replica's share of the host."""

    gpus: tuple[int, ...]  # as nvidia-smi numbers them
    numa_node: int | None  # None if they span nodes, or the node is unknown
    cpus: tuple[int, ...]  # to bind to; empty means do not bind
    link: Link | None  # within the group, or of the machine for a group of one


def path(a: Gpu, b: Gpu) -> str:
    """Return what `nvidia-smi topo -m` shows between two GPUs, or "" if that is not known."""
    return a["links"][b["index"]] if b["index"] < len(a["links"]) else ""


def nvlinks(label: str) -> int:
    return int(label[2:]) if label.startswith("NV") and label[2:].isdigit() else 0


def _paths(gpus: Sequence[Gpu]) -> list[str]:
    return [path(a, b) for a, b in combinations(gpus, 2)]


def _distance(label: str) -> int:
    return -nvlinks(label) or (_PCIE_PATHS.index(label) if label in _PCIE_PATHS else len(_PCIE_PATHS))


def _spread(gpus: Sequence[Gpu]) -> tuple[int, int, int]:
    """Score how far apart some GPUs are. The slowest link counts first, because it limits every all-reduce."""
    distances = [_distance(label) for label in _paths(gpus)]
    return max(distances, default=0), sum(distances), len({gpu["numa_node"] for gpu in gpus})


def _link(gpus: Sequence[Gpu], machine: Sequence[Gpu]) -> Link | None:
    labels = _paths(gpus) or _paths(machine)
    if not any(labels):
        return None
    joined = all if len(gpus) > 1 else any
    return "nvlink" if joined(map(nvlinks, labels)) else "pcie"


def fewest_nvlinks(probe: Probe, indices: Collection[int]) -> int:
    """Count the NVLinks between the two of these GPUs that have the fewest."""
    return min(map(nvlinks, _paths([gpu for gpu in probe["gpus"] if gpu["index"] in indices])), default=0)


def _cpus(probe: Probe, node: int | None) -> tuple[int, ...]:
    """Return the node's usable cores, or none if binding would change nothing or would starve the replica.

    It starves where a container was given GPUs on one node and nearly all of its cores on another.
    """
    usable = set(probe["cpus"])
    near = usable.intersection(probe["numa_cpus"].get(str(node), ()))
    if not near or near == usable:
        return ()
    per_gpu = len(near) / sum(gpu["numa_node"] == node for gpu in probe["gpus"])
    even_share = len(usable) / len(probe["gpus"])
    return tuple(sorted(near)) if per_gpu >= min(_ENOUGH_CORES_PER_GPU, even_share / 2) else ()


def _group(probe: Probe, gpus: Sequence[Gpu]) -> GpuGroup:
    nodes = {gpu["numa_node"] for gpu in gpus}
    node = nodes.pop() if len(nodes) == 1 else None
    return GpuGroup(tuple(gpu["index"] for gpu in gpus), node, _cpus(probe, node), _link(gpus, probe["gpus"]))


def place(probe: Probe, count: int, size: int, taken: Collection[int] = ()) -> list[GpuGroup]:
    """Choose the `count // size` closest groups of `size` GPUs, for a cell that uses `count` besides the `taken`."""
    free = [gpu for gpu in probe["gpus"] if gpu["index"] not in taken]
    needed, listed = count + len(taken), len(probe["gpus"])
    if needed > listed:
        raise InputError(f"The cell needs {needed} GPUs, and nvidia-smi lists {listed}. Run `rentbench doctor`.")
    groups = []
    for _ in range(count // size):
        closest = min(combinations(free, size), key=_spread)
        groups.append(_group(probe, closest))
        free = [gpu for gpu in free if gpu not in closest]
    return sorted(groups, key=lambda group: group.gpus)
