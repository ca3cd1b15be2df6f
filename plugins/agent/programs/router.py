"""Become the router."""

import os

from ..host import launching, state
from ..host.home import Home
from ..serving.replica_set import Serving
from ..serving.routing import Routed


def run(home: Home) -> None:
    launching.raise_file_limit()
    argv, engine = (
        state.require(home, "router", Routed).router.argv,
        state.require(home, "serving", Serving).requested.engine,
    )
    os.execve(argv[0], argv, launching.environment({"NO_COLOR": "1"}, engine))
