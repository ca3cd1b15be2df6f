"""The fixed text on which the builds of a model are scored, as passages that are sent one at a time."""

import re
import textwrap
from pathlib import Path

from ..errors import InputError
from ..files import MIB, read_text

SHIPPED = Path(__file__).with_name("perplexity.txt")
SHORTEST, LONGEST = 100, 800  # characters of a passage
LEAST, MOST = 8, 32  # passages. Their spread shows the noise, and each takes a request.


def read(path: Path) -> tuple[str, ...]:
    found = split(read_text(path, 4 * MIB))
    if len(found) < LEAST:
        raise InputError(
            f"{path}: too short to tell two builds apart. Give perplexity_text at least {LEAST} paragraphs, or"
            f" {LEAST * LONGEST:,} characters."
        )
    count = min(MOST, len(found))
    return tuple(found[place * len(found) // count] for place in range(count))


def split(text: str) -> list[str]:
    """Split a text into paragraphs. Short ones are joined to the next, and long ones are cut between words."""
    passages, short = [], ""
    for paragraph in re.split(r"\n\s*\n", text):
        short = f"{short}\n\n{paragraph}".strip()
        if len(short) >= SHORTEST:
            passages += textwrap.wrap(short, LONGEST, expand_tabs=False, replace_whitespace=False)
            short = ""
    return [passage for passage in passages if len(passage) >= SHORTEST]
