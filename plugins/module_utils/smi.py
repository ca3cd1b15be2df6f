"""What nvidia-smi says about the GPUs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypedDict

from .commands import Printout, run

if TYPE_CHECKING:
    from ..plugin_utils.protocol.probe import Gpu, GpuQuery, GpuTopology, SmiOutcome, SmiStatus

_GPU_FIELDS = (
    "index",
    "name",
    "uuid",
    "pci.bus_id",
    "driver_version",
    "memory.total",
    "memory.used",
    "utilization.gpu",
    "temperature.gpu",
    "power.limit",
    "power.default_limit",
    "pcie.link.width.current",
    "pcie.link.width.max",
    "mig.mode.current",
)
# Queried separately, because a driver that lacks one field refuses the whole query.
_FABRIC_FIELDS = ("index", "fabric.state", "fabric.status")
_PROCESS_FIELDS = ("gpu_uuid", "pid", "process_name")
_FAULTS = ("[GPU requires reset]", "[Unknown Error]", "[GPU is lost]")
_IDLE_MIB = 1024  # a display or the driver itself may hold this much
_COHERENT = re.compile(r"\bG[HB]\d")  # Grace systems: GH200, GB200, GB300 and GB10


class SmiAnswers(TypedDict):
    gpus: list[Gpu]
    cuda: str | None
    smi: SmiOutcome


def parse_rows(text: str, fields: Sequence[str]) -> list[dict[str, str]]:
    """The rows of a CSV query. Its header and any messages between them are left out."""
    rows = ([cell.strip() for cell in line.split(",")] for line in text.splitlines())
    return [dict(zip(fields, row, strict=True)) for row in rows if len(row) == len(fields) and row[0] != fields[0]]


def _value(cell: str, kind: type = str) -> Any:
    if cell in ("", "N/A") or cell.startswith("["):
        return None
    if kind is str:
        return cell
    number = re.match(r"\d+(\.\d+)?", cell)
    return kind(float(number[0])) if number else None


def parse_gpu(row: dict[str, str]) -> GpuQuery:
    def cell(field: str, kind: type = str) -> Any:
        return _value(row.get(field, ""), kind)

    gpu: GpuQuery = {
        "index": cell("index", int),
        "name": cell("name"),
        "uuid": cell("uuid"),
        "bus_id": cell("pci.bus_id"),
        "driver_version": cell("driver_version"),
        "memory_mib": cell("memory.total", int),
        "used_mib": cell("memory.used", int),
        "utilization": cell("utilization.gpu", int),
        "temperature_c": cell("temperature.gpu", int),
        "power_limit_w": cell("power.limit", float),
        "default_power_limit_w": cell("power.default_limit", float),
        "pcie_width": cell("pcie.link.width.current", int),
        "pcie_max_width": cell("pcie.link.width.max", int),
        "mig": cell("mig.mode.current"),
        "fault": next((text.strip("[]") for text in row.values() if text in _FAULTS), None),
    }
    if gpu["bus_id"]:  # 00000000:3B:00.0 here is 0000:3b:00.0 to the kernel
        domain, _, rest = gpu["bus_id"].lower().partition(":")
        gpu["bus_id"] = f"{int(domain, 16):04x}:{rest}"
    if _COHERENT.search(gpu["name"] or ""):  # the kernel keeps its own pages there, so the figure is misleading
        gpu["used_mib"] = None
    return gpu


def holds_memory(gpu: GpuQuery) -> bool:
    return (gpu["used_mib"] or 0) > _IDLE_MIB


def _numa_node(cell: str) -> int | None:
    """Where the GPUs' memory forms nodes too, as in `0,5-11`, the first is the node of the cores."""
    node = cell.partition(",")[0]
    return int(node) if node.isdigit() else None


def parse_topology(text: str) -> dict[int, GpuTopology]:
    """From `topo -m`: each GPU's NUMA node, and its link to every GPU in order of index.

    The CPU Affinity column is ignored. It can be empty or wrong, and the kernel knows each node's cores.
    """
    plain = re.sub(r"\x1b\[[0-9;]*m", "", text)
    table = [[cell.strip() for cell in re.split(r"\t| {2,}", line)] for line in plain.splitlines()]
    header = next((row for row in table if row[:2] == ["", "GPU0"]), [])
    columns = [name for name in header if re.fullmatch(r"GPU\d+", name)]
    rows = [dict(zip(header, row, strict=False)) for row in table if row[0] in columns]
    return {
        int(row[""].removeprefix("GPU")): {
            "links": [row.get(name, "") for name in columns],
            "numa_node": _numa_node(row.get("NUMA Affinity", "")),
        }
        for row in rows
    }


def _status(reply: Printout) -> SmiStatus:
    known: dict[int | None, SmiStatus] = {0: "ok", 127: "missing", None: "hung"}
    return known.get(reply.status, "failed")


def summarize(
    query: Printout, fabric: Printout, processes: Printout, topology: Printout, banner: Printout
) -> SmiAnswers:
    listed = [parse_gpu(row) for row in parse_rows(query.text, _GPU_FIELDS) if row["index"].isdigit()]
    fabrics = {row["index"]: row for row in parse_rows(fabric.text, _FABRIC_FIELDS)}
    running = parse_rows(processes.text, _PROCESS_FIELDS)
    places = parse_topology(topology.text)
    nowhere: GpuTopology = {"links": [], "numa_node": None}
    gpus: list[Gpu] = [
        {
            **gpu,
            "fabric_state": _value(fabrics.get(str(gpu["index"]), {}).get("fabric.state", "")),
            "fabric_status": _value(fabrics.get(str(gpu["index"]), {}).get("fabric.status", "")),
            "processes": [f"{p['process_name']} (pid {p['pid']})" for p in running if p["gpu_uuid"] == gpu["uuid"]],
            **places.get(gpu["index"], nowhere),
        }
        for gpu in listed
    ]
    hung = any(reply.status is None for reply in (query, fabric, processes, topology, banner))
    cuda = re.search(r"CUDA (?:UMD )?Version\s*:\s*([\d.]+)", banner.text)
    messages = [line.strip() for line in query.text.splitlines() if line.strip() and not re.match(r"\d+,", line)]
    return {
        "gpus": gpus,
        "cuda": cuda[1] if cuda else None,
        "smi": {"status": "hung" if hung else _status(query), "messages": messages},
    }


def ask(timeout: float) -> SmiAnswers:
    """The queries run in parallel: each takes seconds on eight GPUs, and a hang should cost only one timeout."""
    csv = "--format=csv,noheader,nounits"
    questions = [
        [f"--query-gpu={','.join(_GPU_FIELDS)}", csv],
        [f"--query-gpu={','.join(_FABRIC_FIELDS)}", csv],
        [f"--query-compute-apps={','.join(_PROCESS_FIELDS)}", csv],
        ["topo", "-m"],
        [],
    ]
    with ThreadPoolExecutor(len(questions)) as pool:
        return summarize(*pool.map(lambda args: run("nvidia-smi", *args, timeout=timeout), questions))
