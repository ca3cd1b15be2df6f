"""Showing text that came from users and hosts."""

import re
from collections.abc import Sequence

from pydantic import ValidationError

ANSI_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff\ufffe\uffff]+")


def one_line(text: str) -> str:
    """Remove colour codes, line breaks and anything else that a terminal or a parser would act on."""
    return _UNPRINTABLE.sub(" ", ANSI_CODE.sub("", text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 30) -> str:
    """Join names that came from a user's file, and count those beyond `most`."""
    shown = ", ".join(one_line(name)[:80] for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def dollars(usd: float) -> str:
    if usd >= 100:
        return f"${usd:,.0f}"
    return f"${usd:,.2f}" if usd >= 0.1 else f"${usd:,.3f}"


def duration(seconds: float) -> str:
    """Write a time in the unit that suits it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
