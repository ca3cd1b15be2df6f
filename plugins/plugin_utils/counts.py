"""Whole numbers as people write them."""

import re
from typing import Annotated

from pydantic import BeforeValidator


def _whole(value: object) -> object:
    """YAML reads `yes` as true and `8.000` as 8.0, and either would pass for a whole number."""
    if isinstance(value, bool | float):
        raise ValueError(f"{value} is not a whole number. Write digits alone, such as 1000.")
    return (
        re.sub(r"[, ]", "", value) if isinstance(value, str) and re.fullmatch(r"\d{1,3}([, ]\d{3})+", value) else value
    )


def several(value: object) -> object:
    """One number, a list of them, or `64, 128` on one line."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if value.lower() == "auto":
        return "auto"
    if re.fullmatch(r"\d,\d{3}", value):
        raise ValueError(f"{value} could be one number or two. Write {value.replace(',', '')}, or a list in brackets.")
    return re.split(r"[\s,;]+", value.strip("[] "))


Count = Annotated[int, BeforeValidator(_whole)]
