"""When a setting that --tune tried has gained. The sweep and the report both go by this."""

from dataclasses import replace

from .limit import GAP
from .noise import Estimate

MACHINE_GAP = 1.1  # by which two machines of one type are assumed to differ


def is_gain(own: Estimate, base: Estimate, *, has_objective: bool, machines_differ: bool) -> bool:
    """Return whether a throughput is clearly the higher. A search for an objective is exact only to within a step."""
    if machines_differ:
        base = replace(base, value=MACHINE_GAP * base.value)
    is_past_step = not has_objective or own.value > GAP * base.value
    return is_past_step and own.is_clearly_above(base)
