"""A sweep that outlives its terminal."""

import io
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

LOG = "run.log"


class _Output(io.FileIO):
    """A standard stream that goes on in a file once its terminal or pipe has closed."""

    def __init__(self, number: int, log: Path) -> None:
        super().__init__(number, "w", closefd=False)
        self._log = log

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except OSError:
            pass
        try:
            _redirect(self.fileno(), self._log)
            return super().write(data)
        except OSError:  # a full disk must not keep a host from being ended
            return memoryview(data).nbytes


def _redirect(number: int, path: Path) -> None:
    with path.open("a+b") as file:
        os.dup2(file.fileno(), number)


def outlive_terminal(results: Path) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for name, number in (("stdout", 1), ("stderr", 2)):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__"):  # a Python caller's own stream is left alone
            stream.flush()
            output = io.BufferedWriter(_Output(number, results / LOG))
            setattr(sys, name, io.TextIOWrapper(output, stream.encoding, "replace", line_buffering=True))


def fork() -> Callable[[Path], None]:
    """Go on in a child process. The parent ends when the child calls what this returns, or with its exit status."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        sys.exit(0 if os.read(reader, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

    def leave(results: Path) -> None:
        print(
            f"\nThe sweep goes on as process {os.getpid()}, and writes to {results / LOG}.\n"
            f"  To watch:     rentbench status {results}\n"
            f"  To interrupt: kill {os.getpid()}",
            flush=True,
        )
        os.setsid()
        for number, path in enumerate((Path(os.devnull), results / LOG, results / LOG)):
            _redirect(number, path)
        os.write(writer, b"!")

    return leave
