"""Whether a host may be ended, and if not, why."""

from dataclasses import dataclass

RESULTS_ON_HOST = (
    "The results folder is on this host, so {command} is held back: it could delete the only copy. Copy the folder"
    " away, and then end the machine yourself. If the command saves the results, set rentbench_{command}_saves_results."
)


@dataclass
class HostState:
    """What the runner has learned of a host."""

    was_ended: bool = False  # by an earlier command, and it has not answered since
    holds_results: bool = False
    claimed: bool = False  # from when the sweep has it until it is stopped
    armed: bool = False  # with on_idle
    lost: bool = False
    refused: bool = False  # by the doctor
    lacks_driver: bool = False  # since it could not be installed or loaded
    in_use: bool = False  # by another sweep
    collected: bool = False  # each of its records is here, with the same content


def why_held(state: HostState, *, interrupted: bool, has_command: bool, saves_results: bool) -> str | None:
    """Why `on_finish` does not run. A host that was refused may be the wrong machine, with somebody's work on it."""
    reasons = {
        "the sweep was interrupted": interrupted,
        "it could not be reached, and may hold runs that are not copied back": state.lost,
        "another sweep is using it": state.in_use,
        "the doctor refused it": state.refused,
        "its records could not all be copied back": not state.collected,
        "no on_finish is set": not has_command,
        "it holds the results folder": state.holds_results and not saves_results,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
