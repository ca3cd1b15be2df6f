"""The stand-in vLLM under `standins/`, as a wheel that a test host installs like the real one.

links = engine.find_links()
with hosts.systemd_host(binds=[links]) as host:  # and install with PIP_FIND_LINKS=links
    engine.steer(host, capacity=32)
    ...
    assert len(engine.calls(host, "serve")) == 8
"""

import base64
import hashlib
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rentbench.plugins.module_utils import index

from . import image
from .hardware import STATE
from .hosts import Host

VERSION = f"{index.VLLM_RS.version}+standin"  # `==0.35.0` admits it, and prefers it to the index's
OLDER = "0.28.0"  # its stand-in has no Rust client
_SOURCES = Path(__file__).parents[1] / "standins"


def rust_client() -> Path:
    """The real benchmark client, out of the official wheel."""
    name = f"vllm-rs-{index.VLLM_RS.version}"
    return (
        image.cached(name, lambda folder: index.fetch(index.VLLM_RS, folder / "vllm-rs", os.environ, folder))
        / "vllm-rs"
    )


def _write_wheel(folder: Path, version: str, files: dict[str, bytes]) -> None:
    info = f"vllm-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: vllm\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": b"[console_scripts]\nvllm = vllm.cli:main\n",
    }
    record = [
        f"{name},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for name, data in files.items()
    ]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(folder / f"vllm-{version}-py3-none-any.whl", "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.endswith("vllm-rs") else 0o100644) << 16
            wheel.writestr(entry, data)


def find_links() -> Path:
    """A folder with the wheels in it."""
    files = {str(path.relative_to(_SOURCES)): path.read_bytes() for path in sorted(_SOURCES.glob("*/*.py"))}
    digest = hashlib.sha256(repr((files, VERSION, OLDER)).encode()).hexdigest()[:12]

    def write(folder: Path) -> None:
        _write_wheel(folder, VERSION, files | {"vllm/vllm-rs": rust_client().read_bytes()})
        _write_wheel(folder, f"{OLDER}+standin", files)

    return image.cached(f"wheel-{digest}", write)


def steer(host: Host, **knobs: Any) -> None:
    """Replaces the knobs (see `standins/vllm/knobs.py`) of every engine on the host, running ones included."""
    host.write(STATE / "engine.json", json.dumps(knobs))


def hold(host: Host, concurrency: int) -> Callable[[], bool]:
    """Make the run at this concurrency wait, with its requests in flight, until the engines are steered again.

    Return a function that says whether that run is waiting.
    """
    earlier = len(calls(host, "hold"))
    steer(host, hold_at=concurrency)
    return lambda: any(call["concurrency"] == concurrency for call in calls(host, "hold")[earlier:])


def calls(host: Host, command: str) -> list[dict[str, Any]]:
    """Each `serve`, `download-kernels`, `all-reduce`, `turn` or `hold` on a host with stand-in GPUs: argv, env, pid."""
    return read_calls(host.path(STATE / "calls.jsonl"), command)


def read_calls(path: Path, command: str) -> list[dict[str, Any]]:
    return [call for call in map(json.loads, path.read_text().splitlines()) if call["command"] == command]
