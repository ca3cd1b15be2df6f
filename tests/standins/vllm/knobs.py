"""How a test steers the stand-in, and how it sees what the stand-in was given.

A knob is set by a flag (`--standin-hang-after 5`), else a variable (`STANDIN_HANG_AFTER=5`), else `engine.json` in
the state folder. The file is read for each request, and unlike the others it is no part of a run's key.
"""

import contextlib
import json
import os
import sys
from dataclasses import dataclass, field, fields
from pathlib import Path

STATE = Path(os.environ.get("STANDIN_STATE", "/var/lib/standin"))
_RECORDED = ("CUDA_", "NCCL_", "VLLM_", "HF_HUB_", "TORCH", "TRITON_", "OMP_", "PATH", "DO_NOT_TRACK", "UCX_")


@dataclass(frozen=True)
class Knobs:
    token_seconds: float = 0.0002
    capacity: int = 256  # requests served at once; the others wait, so throughput levels off here
    capacity_by_tp: dict[str, int] = field(default_factory=dict)  # replaces `capacity` at these TP sizes
    kv_cache_tokens: int = 4_194_304
    start_seconds: float = 0
    looks_for: str = ""  # text that a model's own code would search the host for, as `snooping` does
    die: str = ""  # exit at the start, with this error
    kernels_error: str = ""  # download-kernels fails, with this error
    die_after: int | None = None  # requests
    die_above: int | None = None  # requests in flight
    hang_after: int | None = None  # requests; /health and /metrics go on answering
    hold_at: int | None = None  # requests wait while a client with this concurrency runs, until the knob is changed
    records_lengths: bool = False  # of each request, in calls.jsonl
    recomputes: bool = False  # the prompts that another engine has read for it
    transfer_gbit_s: float = 100  # what it reports of the KV caches that it receives
    nonsense: bool = False
    nonsense_above: int | None = None  # requests in flight
    output_share: float = 1.0  # of the tokens asked for
    slow_kernels: bool = False
    p2p_hang: bool = False  # an all-reduce hangs, unless NCCL_P2P_DISABLE=1
    peer_access: bool = True
    bus_gb_s: float = 0  # of an all-reduce within a machine; at 0 it takes no time
    nvls_error: bool = False  # an all-reduce fails, unless NCCL_NVLS_ENABLE=0
    rdma_hang: bool = False  # an all-reduce between machines hangs, unless NCCL_IB_DISABLE=1
    cuda_start_seconds: float = 0  # on the first GPU only
    cuda_error: str = ""
    only_model: str = ""  # the knobs apply only where the command line contains this
    only_gpu: int | None = None  # and only to the replica that has this GPU


def flag(*names: str, default: str = "") -> str:
    """The last value given for a flag, as `--name value` or `--name=value`."""
    words = [part for word in sys.argv for part in (word.split("=", 1) if word.startswith("-") else [word])]
    return next((words[at + 1] for at in reversed(range(len(words) - 1)) if words[at] in names), default)


def core_title() -> str:
    """The stand-in nvidia-smi goes by this. It could not read the environment of another user's process."""
    return f"VLLM::EngineCore {os.environ.get('CUDA_VISIBLE_DEVICES', '')}"


def read() -> Knobs:
    file = STATE / "engine.json"
    values = json.loads(file.read_text()) if file.exists() else {}
    for knob in fields(Knobs):
        variable = os.environ.get(f"STANDIN_{knob.name.upper()}", "")
        if text := flag(f"--standin-{knob.name.replace('_', '-')}", default=variable):
            values[knob.name] = text if knob.type is str else json.loads(text.lower())
    knobs = Knobs(**values)
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    has_gpu = knobs.only_gpu is None or any(
        gpu == str(knobs.only_gpu) or gpu.startswith(f"GPU-{knobs.only_gpu:08x}") for gpu in gpus
    )
    if has_gpu and knobs.only_model in " ".join(sys.argv):
        return knobs
    return Knobs(kernels_error=knobs.kernels_error)  # kernels belong to no model


def record(command: str, **details: object) -> None:
    """Adds this process to `calls.jsonl`, if the test has made one."""
    call = {
        "command": command,
        **details,
        "argv": sys.argv[1:],
        "env": {name: value for name, value in os.environ.items() if name.startswith(_RECORDED)},
        "pid": os.getpid(),
        "cwd": str(Path.cwd()),
        "cpus": sorted(os.sched_getaffinity(0)),
    }
    with contextlib.suppress(FileNotFoundError):
        log = os.open(STATE / "calls.jsonl", os.O_WRONLY | os.O_APPEND)
        os.write(log, json.dumps(call).encode() + b"\n")
        os.close(log)
