"""Messages as JSON data, checked against their types on the way in."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

Message = TypeVar("Message")

adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def encode(message: object) -> dict[str, Any]:
    return dict(adapter(type(message)).dump_python(message, mode="json"))


def decode(kind: type[Message], data: object) -> Message:
    """Raises pydantic's ValidationError. Keys that the type lacks are ignored."""
    message: Message = adapter(kind).validate_python(data)
    return message
