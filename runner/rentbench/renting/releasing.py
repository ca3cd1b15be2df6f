"""Ending a lease."""

from collections.abc import Callable

from ..plugins.plugin_utils.errors import InputError
from . import leases
from .bridge.messages import PATIENCE_S, Reply
from .leases import Lease
from .providers import PROVIDERS
from .skypilot import SkyPilot

FIRST_PATIENCE_S = 30


def release(lease: Lease, say: Callable[[str], None], *, was_launching: bool) -> bool:
    """End a lease's machine, and return whether the provider confirms that it is gone.

    The key that last rented is tried before the user's present one, since another account would list no machine.
    """
    sky, said = SkyPilot(PROVIDERS[lease.provider]), ""
    for patience_s in (FIRST_PATIENCE_S, PATIENCE_S):
        try:
            if said:
                say(f"The release of {lease} is not confirmed yet: {said}. Trying for {patience_s // 60} more minutes.")
            if said or not sky.home.is_dir():
                sky.furnish()
            reply = sky.release(lease, patience_s, was_launching=was_launching)
        except (InputError, OSError) as error:
            reply = Reply("error", [str(error)])
        if not reply.problem:
            if sky.has_another_key(lease):
                say(
                    f"{lease} was rented with an earlier key. If that is another account's, look for the machine there."
                )
            leases.close(lease)
            return True
        said = "; ".join(reply.said) or "no reason was given"
    say(
        f"{lease} may still be billing: {said}. Run `rentbench release`, or end it at {lease.provider}."
        f" If it is gone there and this message stays, delete {lease.folder}."
    )
    return False
