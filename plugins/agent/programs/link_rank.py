"""One rank of the all-reduce across a team. It runs on the engine's Python, which has torch."""

import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

from ..host.home import Home

VALUES, VALUE_BITS = 2**22, 32
TIMED_S, MOST_ROUNDS = 1, 1000
MEETING = timedelta(minutes=10)  # CUDA can take minutes to start, and longer on one machine than on another


def run(home: Home, rank: str, size: str, device: str, head: str, port: str, limit_s: str, result: str) -> None:
    """Writes the bus bandwidth in Gbit/s, which is what one direction of the slowest link carried."""
    import torch
    import torch.distributed as distributed

    ranks, on_gpu = int(size), device != "cpu"
    if on_gpu:
        torch.cuda.set_device(device)

    def total(value: float, values: int) -> float:
        tensor = torch.full((values,), float(value), device=device)
        distributed.all_reduce(tensor)
        return float(tensor[0].item())

    def seconds_each(rounds: int) -> float:
        """The mean over the ranks, so that all choose the same number of rounds."""
        tensor, started = torch.full((VALUES,), 0.0, device=device), time.perf_counter()
        for _ in range(rounds):
            distributed.all_reduce(tensor)
        tensor[0].item()  # waits for the GPU
        return total(time.perf_counter() - started, 1) / ranks / rounds

    torch.full((1,), 0.0, device=device).item()
    store = distributed.TCPStore(head, int(port), ranks, is_master=rank == "0", timeout=MEETING)
    store.set(f"ready-{rank}", "")
    store.wait([f"ready-{other}" for other in range(ranks)])

    signal.alarm(int(limit_s))  # ends the process even inside NCCL
    distributed.init_process_group("nccl" if on_gpu else "gloo", store=store, rank=int(rank), world_size=ranks)
    if total(1, VALUES) != ranks:
        sys.exit("error: the all-reduce gave a wrong sum")
    seconds = seconds_each(max(1, min(MOST_ROUNDS, int(TIMED_S / seconds_each(1)))))
    Path(result).write_text(f"{VALUES * VALUE_BITS * 2 * (1 - 1 / ranks) / seconds / 1e9:.4g}")
    distributed.destroy_process_group()
