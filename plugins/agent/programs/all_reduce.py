"""One rank of the all-reduce check. It runs on the engine's Python, which has torch."""

import json
import signal
import time
from pathlib import Path

from ..host.home import Home
from . import bandwidth

TIMED_VALUES = 2**26  # 256 MB: with less, NVLink does not come near its speed
POLL_S = 0.02


def run(home: Home, rank: str, ranks: str, meeting: str, limit_s: str) -> None:
    """Only the collective is timed. CUDA can take minutes to start on eight GPUs, and longer on some than others."""
    import torch
    import torch.distributed as distributed

    torch.cuda.set_device(int(rank))
    device, folder = f"cuda:{rank}", Path(meeting)
    torch.ones(1, device=device).item()
    others = (other for other in range(int(ranks)) if other != int(rank))
    access = all(torch.cuda.can_device_access_peer(int(rank), other) for other in others)
    (folder / f"ready-{rank}").touch()
    while len(list(folder.glob("ready-*"))) < int(ranks):
        time.sleep(POLL_S)

    (folder / "begun").touch()
    signal.alarm(int(limit_s))  # ends the process even inside NCCL
    distributed.init_process_group("nccl", init_method=f"file://{folder}/store", rank=int(rank), world_size=int(ranks))
    gb_s = bandwidth.bus_bytes_s(device, int(ranks), TIMED_VALUES) / 1e9
    (folder / f"peers-{rank}").write_text(json.dumps({"access": access, "bus_gb_s": float(f"{gb_s:.3g}")}))
    distributed.destroy_process_group()
