"""`agent.pyz COMMAND` answers the controller; `agent.pyz run PROGRAM` is for supervisord."""

import sys
from importlib import import_module
from pathlib import Path

from . import resident


def main() -> None:
    """Do what the command line asks for.

    Imports are late. A call that the resident agent answers needs none, and the all-reduce runs on the engine's
    Python, which lacks the agent's packages.
    """
    archive = Path(sys.argv[0]).absolute()
    name, *arguments = sys.argv[1:]
    if name != "run" and resident.hand_over(archive, name):
        return

    from .host.home import Home

    home = Home(archive.parent)
    if name == "run":
        import_module(f".programs.{arguments[0]}", __package__).run(home, *arguments[1:])
        return

    from . import exchange

    reply = exchange.answer(home, name)
    if reply.error is None and name not in ("logs", "stop"):
        resident.stay(archive, exchange.load_commands, lambda command: exchange.answer(home, command))
