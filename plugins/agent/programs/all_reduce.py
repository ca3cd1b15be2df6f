"""One rank of the all-reduce check. It runs on vLLM's Python, which has torch."""

import signal
import sys

from ..home import Home

VALUES = 2**22  # 16 MB: small messages take a path that does not hang


def run(home: Home, rank: str, ranks: str, meeting: str, limit_s: str) -> None:
    import torch
    import torch.distributed as distributed

    signal.alarm(int(limit_s))  # ends the process even inside NCCL
    torch.cuda.set_device(int(rank))
    distributed.init_process_group("nccl", init_method=f"file://{meeting}", rank=int(rank), world_size=int(ranks))
    tensor = torch.ones(VALUES, device=f"cuda:{rank}")
    distributed.all_reduce(tensor)
    if tensor[0].item() != int(ranks):
        sys.exit("error: the all-reduce gave a wrong sum")
    distributed.destroy_process_group()
