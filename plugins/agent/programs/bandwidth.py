"""Timing an all-reduce, on the engine's Python. Every rank of the process group must make the same calls."""

import sys
import time

VALUE_BYTES = 4
CHECKED_VALUES = 2**22  # 16 MB: small messages take a path that does not hang
TIMED_S, MOST_ROUNDS = 1, 1000


def bus_bytes_s(device: str, ranks: int, values: int) -> float:
    """Check a sum, and return the bus bandwidth as nccl-tests defines it. In a ring, each link carried that one way."""
    import torch
    import torch.distributed as distributed

    def total(value: float, count: int) -> float:
        tensor = torch.full((count,), float(value), device=device)
        distributed.all_reduce(tensor)
        return float(tensor[0].item())

    def seconds_each(rounds: int) -> float:
        """The mean over the ranks, so that all choose the same number of rounds."""
        tensor, started = torch.full((values,), 0.0, device=device), time.perf_counter()
        for _ in range(rounds):
            distributed.all_reduce(tensor)
        tensor[0].item()  # waits for the GPU
        return total(time.perf_counter() - started, 1) / ranks / rounds

    if total(1, CHECKED_VALUES) != ranks:
        sys.exit("error: the all-reduce gave a wrong sum")
    seconds_each(1)  # NCCL connects an algorithm when it first uses it
    seconds = seconds_each(max(1, min(MOST_ROUNDS, int(TIMED_S / seconds_each(1)))))
    return values * VALUE_BYTES * 2 * (1 - 1 / ranks) / seconds
