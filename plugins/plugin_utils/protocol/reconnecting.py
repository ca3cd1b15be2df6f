"""How long a lost connection is tried again."""

from itertools import accumulate, count

RECONNECT_TIMEOUT_S = 600
_LONGEST_PAUSE_S = 30


def ssh_retries(timeout_s: float) -> int:
    """The least that outlast an outage. Between attempts, Ansible's SSH plugin pauses for 0, 1, 3, 7, 15, then 30 s."""
    waited = accumulate((min(2 ** min(attempt, 5) - 1, _LONGEST_PAUSE_S) for attempt in count()), initial=0)
    return next(retries for retries, seconds in enumerate(waited) if seconds >= timeout_s)
