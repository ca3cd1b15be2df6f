"""The `vllm` command."""

import asyncio
import json
import mmap
import os
import signal
import subprocess
import sys
from pathlib import Path

from . import __version__, knobs, snooping
from .api import Api
from .engine import Engine


def _check_start(folder: str, world: int) -> None:
    if error := knobs.read().die:
        sys.exit(f"(EngineCore) ERROR EngineCore failed to start.\n{error}")
    if not Path(folder, "config.json").exists():
        sys.exit(f"ValueError: Invalid repository ID or local directory specified: '{folder}'.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and world > len(visible.split(",")):
        sys.exit(f"ValueError: World size ({world}) is larger than the number of available GPUs ({visible}).")


async def _load(world: int) -> None:
    settings = knobs.read()
    if settings.slow_kernels:
        print("WARNING FlashInfer kernels are disabled: flashinfer-cubin is not installed and nvcc is missing.")
    fallback = os.environ.get("NCCL_P2P_DISABLE") == "1" and "--disable-custom-all-reduce" in sys.argv
    if settings.p2p_hang and world > 1 and not fallback:
        await asyncio.Event().wait()
    await asyncio.sleep(settings.start_seconds)
    print(f"(EngineCore) INFO GPU KV cache size: {settings.kv_cache_tokens:,} tokens")


def _map_host_tier() -> mmap.mmap | None:
    """As an engine that is killed would, this leaves its file in /dev/shm."""
    if "TieringOffloadingSpec" not in knobs.flag("--kv-transfer-config"):
        return None
    with Path(f"/dev/shm/vllm_offload_{os.getpid()}.mmap").open("w+b") as file:
        file.truncate(mmap.PAGESIZE)
        return mmap.mmap(file.fileno(), 0)


async def _serve(folder: str) -> None:
    tp = int(knobs.flag("--tensor-parallel-size", "-tp", default="1"))
    world = tp * int(knobs.flag("--pipeline-parallel-size", "-pp", default="1"))
    world *= int(knobs.flag("--data-parallel-size", "-dp", default="1"))
    world //= int(knobs.flag("--nnodes", default="1"))
    _check_start(folder, world)
    # As in vLLM, this child holds the GPU, and outlives a parent that is killed.
    core = subprocess.Popen([knobs.core_title(), "infinity"], executable="/bin/sleep")
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGCHLD, lambda: os._exit(1) if core.poll() is not None else None)
    for stop in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(stop, lambda: (core.kill(), core.wait(), os._exit(0)))
    _tier = _map_host_tier()
    await _load(world)
    if "--headless" in sys.argv:  # the head's engine does all the work, and does not notice if this rank ends
        await asyncio.Event().wait()
    engine = Engine(knobs.flag("--served-model-name", default=folder), tp, "--no-enable-prefix-caching" not in sys.argv)
    api = Api(engine, folder, int(knobs.flag("--max-model-len", default="131072")))
    server = await asyncio.start_server(api.connection, "127.0.0.1", knobs.flag("--port", default="8000"), backlog=4096)
    print("INFO:     Application startup complete.")
    await server.serve_forever()


def _add_flags_of_config() -> None:
    if path := knobs.flag("--config"):
        for name, values in json.loads(Path(path).read_text()).items():
            sys.argv += [f"--{name}", *values]


def main() -> None:
    _add_flags_of_config()
    sys.stdout.reconfigure(line_buffering=True)
    match sys.argv[1:]:
        case ["serve", folder, *_]:
            knobs.record("serve")
            snooping.look_around("serve")
            asyncio.run(_serve(folder))
        case ["bench", *_]:
            snooping.look_around("bench")
            client = Path(__file__).with_name("vllm-rs")
            os.execv(client, [client, *sys.argv[1:]])
        case ["download-kernels", *_]:
            knobs.record("download-kernels")
            sys.exit(knobs.read().kernels_error or None)
        case ["--version" | "-v"]:
            print(__version__)
        case _:
            sys.exit("usage: vllm {serve,bench,download-kernels}")
