"""Whole numbers as people write them."""

import re
from typing import Annotated

from pydantic import BeforeValidator


def _whole(value: object) -> object:
    """Remove the separators from a number such as `1,000`, and refuse booleans and floats.

    YAML reads `yes` as true and `8.000` as 8.0, and either would pass for a whole number.
    """
    if isinstance(value, bool | float):
        raise ValueError(f"{value} is not a whole number. Write digits alone, such as 1000.")
    if isinstance(value, str) and re.fullmatch(r"\d{1,3}([, ]\d{3})+", value):
        return re.sub(r"[, ]", "", value)
    return value


def several(value: object) -> object:
    """Make a list of one number, of several, or of a line such as `64, 128`. The word `auto` stays as it is."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if value.lower() == "auto":
        return "auto"
    if re.fullmatch(r"\d,\d{3}", value):
        raise ValueError(f"{value} could be one number or two. Write {value.replace(',', '')}, or a list in brackets.")
    return re.split(r"[\s,;]+", value.strip("[] "))


Count = Annotated[int, BeforeValidator(_whole)]
