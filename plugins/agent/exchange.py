"""One call of the controller: a request on stdin, and one reply on stdout.

A command is a module with `begin`, which is safe to repeat, and `poll`. A reply comes as soon as there is news, and
the controller asks again until it is `done`. So a dropped connection loses nothing.
"""

import contextlib
import errno
import json
import sys
import time
from collections.abc import Collection
from dataclasses import replace
from importlib import import_module

from ..module_utils import claim, idle
from ..plugin_utils import secrets
from ..plugin_utils.files import locked
from ..plugin_utils.protocol import wire
from ..plugin_utils.protocol.messages import REQUESTS, Call, Reply
from ..plugin_utils.records import copying, run_folder
from .host import privacy
from .host.home import AgentError, Home

PATIENCE_S = 20
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.02, 0.25  # between polls, growing with the wait
_NEVER_WAIT = ("collect", "logs", "stop")


def load_commands() -> None:
    """Do ahead of time what each call would otherwise do for itself."""
    for name, request in REQUESTS.items():
        import_module(f".commands.{name}", __package__)
        wire.adapter(request)


def answer(home: Home, name: str) -> Reply:
    fields = json.load(sys.stdin)
    request, known = wire.decode(REQUESTS[name], fields), privacy.known(home) | secrets.find(fields | {"packed": ""})
    try:
        if request.sweep:  # a sweep that was refused this machine must not disturb the one that has it
            claim.require_free(home.prefix, request.sweep, request.host)
            idle.beat(home.prefix)
        reply = _wait_for_news(home, name, request, known)
    except claim.InUseError as error:
        reply = Reply(error=str(error), result={"in_use": True})
    except (AgentError, OSError) as error:
        full = getattr(error, "errno", None) == errno.ENOSPC or home.disk_is_full()
        remedy = f"\nThe disk that holds {home.prefix} is full. Free some room there, and run again." if full else ""
        logs = {log: secrets.hide(text, known) for log, text in home.log_tails().items()}
        reply = Reply(error=secrets.hide(f"{error}{remedy}", known), logs=logs)
    print("\n" + json.dumps(wire.encode(_with_records(home, request, reply))))
    return reply


def _wait_for_news(home: Home, name: str, request: Call, known: Collection[str]) -> Reply:
    command, changed = import_module(f".commands.{name}", __package__), False
    if request.seen is None:
        # A call whose connection dropped may still be at work.
        with contextlib.nullcontext() if name in _NEVER_WAIT else locked(home.begin_lock):
            changed = command.begin(home, request)
    since = time.monotonic()
    while True:
        reply: Reply = command.poll(home, request)
        progress = secrets.hide(reply.progress, known)
        waited_s = time.monotonic() - since
        if reply.done or progress != request.seen or waited_s > PATIENCE_S:
            return replace(reply, progress=progress, changed=changed)
        time.sleep(min(SHORTEST_PAUSE_S + waited_s / 10, LONGEST_PAUSE_S))


def _with_records(home: Home, request: Call, reply: Reply) -> Reply:
    if request.have is None or request.sweep is None:
        return reply
    runs, have = home.runs(request.sweep), set(request.have.values())
    on_host = {name: copying.digest(runs / name) for name in run_folder.names(runs)}
    digests = {name: digest for name, digest in on_host.items() if digest not in have}
    return replace(reply, records={name: copying.files(runs / name) for name in digests}, digests=digests)
