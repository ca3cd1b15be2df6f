"""How long random arrivals wait for room in the engines, by Erlang's C formula.

Such waits come in rare spells, each about as long as a request, and a window can fall between two of them. The fewer
requests the engines hold, the further below their peak that begins. The formula leaves out that emptier engines are
quicker, so it errs on the safe side.
"""

import math
from collections.abc import Mapping

from ..records.window import share_above

# Of the peak. Where queues begin below half of it, a window is many spells long, and shows them by itself.
PERCENTS = range(99, 49, -1)


def highest_rate(objective: Mapping[str, float], peak: float, slots: int | None) -> float:
    """Return the highest rate at which waiting alone would not miss an objective's time to first token."""
    limits = {name.partition("_")[0]: most for name, most in objective.items() if "ttft" in name}
    if not (limits and slots):
        return math.inf
    rates = [peak * percent / 100 for percent in PERCENTS]
    quick = (rate for rate in rates if all(1000 * wait_s(one, rate, peak, slots) <= ms for one, ms in limits.items()))
    return next(quick, rates[-1])


def wait_s(statistic: str, rate: float, peak: float, slots: int) -> float:
    """Return the `mean`, the `median` or a percentile of the wait, where `slots` requests at once give the `peak`."""
    load, turned_away = slots * rate / peak, 1.0
    for slot in range(1, slots + 1):
        turned_away = load * turned_away / (slot + load * turned_away)
    waiting = turned_away / (1 - rate / peak * (1 - turned_away))
    multiple = waiting if statistic == "mean" else math.log(max(1, waiting / share_above(statistic)))
    return multiple / (peak - rate)
