"""Run one program as the engines' user, for a login that is not allowed to signal it.

This file is run by itself, already as that user. The first line on stdin is the program's command, environment and
input, which so stay out of sudo's log. Each later line is a signal. When stdin closes, the login's side has gone.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading


def in_memory(text: str) -> int:
    """Return an open file that is on no disk."""
    file = os.memfd_create("input")
    os.pwrite(file, text.encode(), 0)
    return file


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, number)


def _obey(group: int) -> None:
    for line in sys.stdin:
        _signal_group(group, int(line))
    _signal_group(group, signal.SIGKILL)


def main() -> None:
    argv, env, text = json.loads(sys.stdin.readline())
    program = subprocess.Popen(argv, env=env, cwd=env["HOME"], stdin=in_memory(text), process_group=0, umask=0o022)
    threading.Thread(target=_obey, args=[program.pid], daemon=True).start()
    status = program.wait()
    _signal_group(program.pid, signal.SIGKILL)
    os._exit(status if status >= 0 else 128 - status)  # the other thread holds stdin


if __name__ == "__main__":
    main()
