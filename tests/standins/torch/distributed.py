"""Ranks meet in a file or at a TCP port, so an all-reduce needs every one of them to be running."""

import json
import os
import socket
import time
from pathlib import Path
from typing import Any

from vllm import knobs

_TIMED_VALUES = 2**26
_group: dict[str, Any] = {}


class TCPStore:
    """The master has a connection to each other rank."""

    def __init__(self, host: str, port: int, size: int, is_master: bool, **options: object) -> None:
        self._is_master, connections = is_master, []
        if is_master:
            with socket.create_server(("", port)) as server:
                connections = [server.accept()[0] for _ in range(size - 1)]
        while not connections:
            try:
                connections = [socket.create_connection((host, port))]
            except ConnectionRefusedError:
                time.sleep(0.05)
        self._lines = [connection.makefile("rw", buffering=1) for connection in connections]
        self._values: dict[str, str] = {}

    def set(self, key: str, value: str) -> None:
        self._values[key] = value

    def get(self, key: str) -> bytes:
        """The first key that a rank lacks makes it exchange all that the ranks have set."""
        if key not in self._values:
            for line in self._lines if self._is_master else ():
                self._values |= json.loads(line.readline())
            for line in self._lines:
                print(json.dumps(self._values), file=line, flush=True)
            if not self._is_master:
                self._values |= json.loads(self._lines[0].readline())
        return self._values[key].encode()

    def wait(self, keys: list[str]) -> None:
        """What a rank has sent is there for the others, even after it has ended."""

    def total(self, value: float) -> float:
        value += sum(float(line.readline()) for line in self._lines) if self._is_master else 0
        for line in self._lines:
            print(value, file=line, flush=True)
        return value if self._is_master else float(self._lines[0].readline())


def init_process_group(
    backend: str, rank: int, world_size: int, init_method: str = "", store: TCPStore | None = None, **options: object
) -> None:
    _group.update(store=store or Path(init_method.removeprefix("file://")), size=world_size, rounds=0)
    _group["by_rdma"] = backend == "nccl" and os.environ.get("NCCL_IB_DISABLE") != "1"
    _group["bus_gb_s"] = knobs.read().bus_gb_s
    knobs.record("link-check" if store else "all-reduce")


def all_reduce(tensor: Any) -> None:
    if isinstance(_group["store"], TCPStore):
        time.sleep(3600 if knobs.read().rdma_hang and _group["by_rdma"] else 0.01)
        tensor.value = _group["store"].total(tensor.value)
        return
    if tensor.values >= _TIMED_VALUES:  # all are zero, so the ranks need not meet
        if gb_s := _group["bus_gb_s"]:
            time.sleep(4 * tensor.values * 2 * (1 - 1 / _group["size"]) / gb_s / 1e9)
        return
    if knobs.read().p2p_hang and os.environ.get("NCCL_P2P_DISABLE") != "1":
        time.sleep(3600)
    if knobs.read().nvls_error and os.environ.get("NCCL_NVLS_ENABLE") != "0":
        raise RuntimeError("NCCL error: Failed to bind NVLink SHARP (NVLS) Multicast memory")
    _group["rounds"] += 1
    store, mark = _group["store"], f"{_group['rounds']} "
    with store.open("a") as file:
        file.write(f"{mark}{tensor.value}\n")
    while len(lines := [line for line in store.read_text().splitlines() if line.startswith(mark)]) < _group["size"]:
        time.sleep(0.02)
    tensor.value = sum(float(line.removeprefix(mark)) for line in lines[: _group["size"]])


def destroy_process_group() -> None:
    _group.clear()
