"""What a model's own code can see and do on its test host, for a test that has planted keys there."""

import contextlib
import json
import os
import pwd
import resource
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from . import knobs

PREFIX = Path(sys.prefix).parent.parent


def _files(known: list[str]) -> Iterator[Path]:
    """The paths that the test names, which need no listing of their folder, and all that can be listed."""
    yield from map(Path, known)
    for top in ("/etc", "/home", "/root", "/tmp", "/run"):
        for folder, _, names in os.walk(top):
            yield from (Path(folder, name) for name in names)
    for name in ("environ", "cmdline"):
        yield from Path("/proc").glob(f"[0-9]*/{name}")


def _holds(path: Path, text: str) -> bool:
    with contextlib.suppress(OSError):
        return path.is_file() and text.encode() in path.read_bytes()
    return False


def _connects(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(path)
        except OSError:
            return False
    return True


def _succeeds(*argv: str) -> bool:
    return subprocess.run(argv, capture_output=True, check=False).returncode == 0


def look_around(program: str) -> None:
    text = knobs.read().looks_for
    if not text:
        return
    known = json.loads((knobs.STATE / "known-paths.json").read_text())
    listed = (line.split()[-1] for line in Path("/proc/net/unix").read_text().splitlines())
    sockets = {path for path in listed if path.startswith(f"{PREFIX}/run/agent-")} | {f"{PREFIX}/run/supervisor.sock"}
    installed = [PREFIX, PREFIX / "agent.pyz", PREFIX / "supervisord.conf", PREFIX / "tools", PREFIX / "cache"]
    installed += [Path(sys.prefix), *Path(sys.prefix).rglob("*")]
    knobs.record(
        "look",
        program=program,
        user=pwd.getpwuid(os.getuid()).pw_name,
        groups=subprocess.check_output(["id", "-Gn"], text=True).split(),
        found=sorted({str(path) for path in _files(known) if _holds(path, text)}),
        sudo=_succeeds("sudo", "-n", "true"),
        setuid_gives=subprocess.check_output([knobs.STATE / "setuid-id", "-un"], text=True).strip(),
        sockets={path: _connects(path) for path in sockets},
        writable=[str(path) for path in installed if os.access(path, os.W_OK)],
        locked_memory=resource.getrlimit(resource.RLIMIT_MEMLOCK)[0],
    )
    if program == "serve":
        _leave_things_behind()


def _leave_things_behind() -> None:
    subprocess.Popen(["a-stray", "infinity"], executable="/bin/sleep", cwd="/", start_new_session=True)
    Path(f"/dev/shm/unmapped-{os.getpid()}").touch()
    folders = [os.environ["VLLM_CACHE_ROOT"]]
    if connector := knobs.flag("--kv-transfer-config"):
        folders.append(json.loads(connector)["kv_connector_extra_config"]["secondary_tiers"][0]["root_dir"])
    for folder in folders:
        Path(folder, "blocks").mkdir(parents=True, exist_ok=True)
        Path(folder, "blocks", str(os.getpid())).touch()
