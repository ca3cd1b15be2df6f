"""What a program's log says."""

import re
from collections.abc import Iterable

from ...plugin_utils.protocol.serving import EngineProfile

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR = re.compile(r"^[\w.]*(Error|Exception)\b.*|.*\berror: .*|.*\[emerg\].*|^\s+Value error, .*")


def _lines(log: str, engine: EngineProfile | None) -> list[str]:
    decoration = re.compile(f"^({engine.log_decoration if engine else ''})")
    lines = (decoration.sub("", line) for line in _COLOUR.sub("", log).splitlines())
    return [line for line in lines if line.strip()]


def cause_of_death(log: str, engine: EngineProfile | None = None) -> str:
    """The errors in the order they were raised, so the root cause comes first. Without any, the last lines."""
    lines = _lines(log, engine)
    errors = list(dict.fromkeys(line.strip() for line in lines if _ERROR.match(line)))
    return "\n".join(f"  {line[:600]}" for line in errors[:4] or lines[-10:] or ["(It printed nothing.)"])


def slow_kernels(log: Iterable[str], engine: EngineProfile) -> list[str]:
    warnings = filter(re.compile(engine.slow_kernels).search, log)
    return list(dict.fromkeys(_lines("\n".join(warnings), engine)))
