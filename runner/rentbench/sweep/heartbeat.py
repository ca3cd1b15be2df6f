"""Telling a host that its controller is still there, so that it neither runs `on_idle` nor ends itself."""

import shlex
import threading
from collections.abc import Callable

from ..control.login import Login, NoContactError
from ..plugins.module_utils import idle

LONGEST_INTERVAL_S = 60
BEATS_IN_TIMEOUT = 5
TIMEOUT_S = 20
GRACE_S = 600  # past the budget, for a run to end and be copied back
_NO_CONTACT = (
    "The heartbeat does not get through ({error}). Until it does, only the sweep's steps keep on_idle from running,"
    " so a slow driver installation could set it off."
)


def allowance_s(idle_timeout_s: float, budget_left_s: float) -> float:
    """Return how long a rented machine may stay without a further heartbeat."""
    return min(idle_timeout_s, budget_left_s + GRACE_S)


def start(
    login: Login, prefix: str, idle_timeout_s: float, ended: threading.Event, warn: Callable[[str], None]
) -> None:
    repeat(login, lambda: f"touch -c {shlex.quote(f'{prefix}/{idle.FILE}')}", idle_timeout_s, ended, warn, _NO_CONTACT)


def repeat(
    login: Login,
    command: Callable[[], str],
    idle_timeout_s: float,
    ended: threading.Event,
    warn: Callable[[str], None],
    warning: str,
) -> None:
    def keep() -> None:
        has_worked = None
        while True:
            try:
                login.run(command(), TIMEOUT_S)
                has_worked = True
            except NoContactError as error:
                if has_worked is None:  # a later failure is an outage, of which the playbooks tell
                    has_worked = False
                    warn(warning.format(error=error))
            if ended.wait(min(LONGEST_INTERVAL_S, idle_timeout_s / BEATS_IN_TIMEOUT)):
                return

    threading.Thread(target=keep, daemon=True).start()
