"""Splitting a command line that was pasted from a terminal, a script or a web page."""

import re
import shlex
from itertools import groupby

# The text that a shell would interpret. Quoted text and escaped characters are matched only to be skipped.
# YAML may have turned a line break into a space already, so a backslash before a space can continue a line too.
_SYNTAX = re.compile(
    r"""
      (?P<gap> \\\s+(?=--) | (?<!\S)\\(?=\s|$) | (?<!\S)`\#[^`]*` )
    | (?P<joint> \\[ \t]*\n )
    | (?P<comment> (?<!\S)\#[^\n]* )
    | (?P<newline> \n(?!\s*[-\#]) )
    | (?P<operator> (?: (?<!\S)(?:\d?>>?&?[\w./~-]* | &>\S* | [&|]+) | (?<=\d)>[\w./-]+ | ; )(?!\S) )
    | (?P<expansion> (?:(?<![^\s=])")?\$[A-Za-z_({][^\s"]*"? | `[^`]*` )
    | '[^']*' | "(?:\\.|[^"\\])*" | \\.
    """,
    re.VERBOSE | re.DOTALL,
)
_END = "\0"


def commands(script: str) -> list[list[str]]:
    """Split a script into the words of each command. A line that starts with a flag continues the one before."""

    def plain(found: re.Match[str]) -> str:
        if found["newline"] or found["operator"]:
            return f" {_END} "
        if found["gap"] or found["comment"]:
            return " "
        if found["joint"]:
            return ""
        return found[0].replace("\\\n", "") if found[0].startswith('"') else found[0]

    try:
        split = shlex.split(_SYNTAX.sub(plain, script))
    except ValueError as error:
        raise ValueError(f"A shell could not read this ({str(error).lower()}). Check its quotes.") from None
    return [list(words) for is_end, words in groupby(split, lambda word: word == _END) if not is_end]


def arguments(text: str) -> list[str]:
    """Split a command's arguments into words. No shell runs them, so pipes, redirections and variables are refused."""
    for found in _SYNTAX.finditer(text):
        if found["expansion"]:
            raise ValueError(f"No shell expands {found[0]} here. Write its value, or put it in single quotes.")
        if found["operator"]:
            raise ValueError(f"{found[0]} is meant for a shell. Give only the flags.")
        if re.search(r"\w\s+--\w", found["comment"] or "") and "\n" not in text.strip():
            raise ValueError(
                f"The comment {found[0]!r:.60} hides the flags after it, because `>` joins lines. Write `|` instead."
            )
    return [word for command in commands(text) for word in command]
