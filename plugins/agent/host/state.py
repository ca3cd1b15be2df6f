"""Typed files under run/, by which a command tells a supervised program what to do, and hears how it went."""

from pydantic import ValidationError

from ...plugin_utils.protocol import wire
from ...plugin_utils.protocol.wire import Message
from .home import AgentError, Home


def save(home: Home, name: str, value: object) -> None:
    home.write(name, wire.encode(value))


def load(home: Home, name: str, kind: type[Message]) -> Message | None:
    """None where there is no such file, or another version of rentbench wrote it."""
    try:
        return wire.decode(kind, fields) if (fields := home.read(name)) else None
    except ValidationError:
        return None


def require(home: Home, name: str, kind: type[Message]) -> Message:
    value = load(home, name, kind)
    if value is None:
        raise AgentError(f"The {name} on this host was stopped meanwhile. Run again to resume.")
    return value
