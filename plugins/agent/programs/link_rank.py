"""One rank of the all-reduce across a team. It runs on the engine's Python, which has torch."""

import json
import signal
from datetime import timedelta
from pathlib import Path
from typing import Any, TypedDict

from ..host.home import Home
from ..team import rdma
from . import bandwidth

MEETING = timedelta(minutes=10)  # CUDA can take minutes to start, and longer on one machine than on another


class Result(TypedDict):
    """It is the same on every rank, so all members decide alike."""

    gbit_s: float  # what one direction of the slowest link carried; 0 where a problem kept it from being measured
    problems: list[str | None]  # by rank: why it cannot use its RDMA ports
    gpu_direct: bool  # on every member


def run(
    home: Home,
    rank: str,
    size: str,
    device: str,
    head: str,
    port: str,
    limit_s: str,
    rdma_ports: str,
    users_problem: str,
    result: str,
) -> None:
    import torch
    import torch.distributed as distributed

    ranks, on_gpu = int(size), device != "cpu"
    if on_gpu:
        torch.cuda.set_device(device)
    torch.full((1,), 0.0, device=device).item()
    store = distributed.TCPStore(head, int(port), ranks, is_master=rank == "0", timeout=MEETING)
    problem = rdma.problem(rdma_ports.split(",")) if rdma_ports else None
    own = problem or users_problem or None, rdma.has_gpu_direct()
    problems, direct = zip(*_exchange(store, int(rank), ranks, own), strict=True)

    found = Result(gbit_s=0, problems=list(problems), gpu_direct=all(direct))
    if not any(problems):
        signal.alarm(int(limit_s))  # ends the process even inside NCCL
        distributed.init_process_group("nccl" if on_gpu else "gloo", store=store, rank=int(rank), world_size=ranks)
        found["gbit_s"] = float(f"{8 * bandwidth.bus_bytes_s(device, ranks, bandwidth.CHECKED_VALUES) / 1e9:.4g}")
        distributed.destroy_process_group()
    Path(result).write_text(json.dumps(found))


def _exchange(store: Any, rank: int, ranks: int, own: object) -> list[Any]:
    """Wait for all ranks, and return what each said. The first holds the store, so it stays until all have read."""
    store.set(f"ready-{rank}", json.dumps(own))
    said = [json.loads(store.get(f"ready-{other}")) for other in range(ranks)]
    store.set(f"read-{rank}", "")
    if rank == 0:
        store.wait([f"read-{other}" for other in range(ranks)])
    return said
