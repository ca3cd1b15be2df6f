"""An agent that stays in memory between the controller's calls.

Loading the agent takes ten times as long as answering a call, and every message of progress is a call. So the process
that answers the first call stays. Each later call only passes it its standard streams over a Unix socket, and is
answered by a fork. Nothing depends on this: a call that finds no resident agent answers by itself.
"""

import contextlib
import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path

IDLE_S = 60  # after which it ends
_STREAMS = [0, 1, 2]
_ACCEPTED, _ANSWERED = b"+", b"."


def _address(archive: Path) -> Path:
    """Return the socket's path. It changes with the archive, so that an outdated agent gets no calls."""
    return archive.parent / f"run/agent-{archive.stat().st_mtime_ns % 2**32:08x}"


def hand_over(archive: Path, command: str) -> bool:
    """Have the resident agent answer this call, and wait for it. Return False if there is none."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(_address(archive)))
            socket.send_fds(connection, [command.encode()], _STREAMS)
            if connection.recv(1) != _ACCEPTED:
                return False
        except OSError:
            return False
        if connection.makefile("rb").read() != _ANSWERED:  # the connection closes when the answering process ends
            sys.exit(1)
    return True


def stay(archive: Path, load: Callable[[], object], answer: Callable[[str], object]) -> None:
    """Leave a detached copy of this process behind, which answers calls until `stop` or until none comes."""
    address = _address(archive)
    sys.stdout.flush()
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            address.unlink(missing_ok=True)
            listener.bind(str(address))
            address.chmod(0o600)
            listener.listen()
            if os.fork():
                return
        except OSError:  # such as a full disk
            return
        try:
            _detach()
            load()
            _serve(listener, address, answer)
        finally:
            os._exit(0)


def _detach() -> None:
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in _STREAMS:
        os.dup2(nothing, stream)


def _serve(listener: socket.socket, address: Path, answer: Callable[[str], object]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the system then reaps the forks
    listener.settimeout(IDLE_S)
    with contextlib.suppress(TimeoutError):
        while True:
            connection, _ = listener.accept()
            command, streams, _, _ = socket.recv_fds(connection, 64, len(_STREAMS))
            if command == b"stop":  # it is answered by this process, so that none is left afterwards
                address.unlink(missing_ok=True)
                break
            if os.fork() == 0:
                break
            connection.close()
            for stream in streams:
                os.close(stream)
        listener.close()
        _answer_on(connection, streams, lambda: answer(command.decode()))


def _answer_on(connection: socket.socket, streams: list[int], answer: Callable[[], object]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for given, stream in zip(streams, _STREAMS, strict=True):
        os.dup2(given, stream)
        os.close(given)  # or a program that this call starts would keep the SSH session open
    connection.sendall(_ACCEPTED)
    try:
        answer()
        sys.stdout.flush()
        connection.sendall(_ANSWERED)
    except Exception:  # noqa: BLE001 - the caller shows it, as it would its own
        sys.excepthook(*sys.exc_info())
