"""Run a host's programs and read its files. Any of them may be missing, forbidden or hung."""

import contextlib
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

# A login that is not root's lacks these on Debian, and a container's sshd drops the image's own PATH.
_MORE_PATH = ("/usr/local/sbin", "/usr/sbin", "/sbin", "/usr/local/nvidia/bin")


@dataclass(frozen=True)
class Printout:
    status: int | None  # 127 for a missing program, as in a shell; None when the time ran out
    text: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 0


def find(program: str) -> str | None:
    return shutil.which(program, path=os.pathsep.join((*os.get_exec_path(), *_MORE_PATH)))


def read(path: Path | str) -> str:
    """A file's text; empty if it is absent or forbidden."""
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def run(*argv: str, timeout: float = 20) -> Printout:
    program = find(argv[0])
    if program is None:
        return Printout(127)
    try:
        process = subprocess.Popen(
            [program, *argv[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "LC_ALL": "C"},
            start_new_session=True,
        )
    except OSError as error:  # such as the empty nvidia-smi of an image that was saved from a container
        return Printout(127, str(error))
    try:
        output, _ = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        # Not waited for: a process that is stuck in the driver outlives SIGKILL.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        return Printout(None)
    return Printout(process.returncode, output.decode(errors="replace"))


def as_root() -> list[str]:
    """Return the words that run the command after them as root."""
    return ["sudo", "-n"] if os.geteuid() else []


def run_as_root(*argv: str, sudo: bool) -> Printout:
    """Run a program through sudo, or without sudo with the login's own rights."""
    return run("sudo", "-n", *argv) if sudo else run(*argv)
