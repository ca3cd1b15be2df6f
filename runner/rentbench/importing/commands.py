"""Command lines and dumps of arguments, as they stand in logs."""

import re
import shlex

from ..plugins.plugin_utils.config import flags, shell
from .found import Options, option_name

_SECRET = re.compile(r"(?:^|-)(?:key|token|secret|password|header)$")
# A negative number counts as a flag here. Stored setups were hashed that way, and new imports must match them.
_FLAG_START = re.compile("-")
# What shells, containers and loggers put before each line.
LINE_PREFIX = r"(?:[ \t]*(?:[>+]|[\w.-]+ +\||\[[^\]\n]*\]|\([^)\n]*\)|\d{4}-\d\d-\d\d[T ][\d:.,+Z-]+))*[ \t]*"
_CONTINUED = re.compile(r"\s*(?:\\|(?<!\S)[`^])\s*$")  # in sh, PowerShell and cmd
_ARGUMENT = re.compile(r"""(\w+)(?:=|': )('[^']*'|"[^"]*"|\[[^\]]*\]|\{[^{}]*\}|[^,)}]*)""")
_MAX_COMMAND = 20_000  # characters


def command_at(text: str, start: int) -> list[str]:
    """Return the words of the command at `start`. It continues after a backslash, and on lines that start with -."""
    is_commented = text[text.rfind("\n", 0, start) + 1 : start].lstrip().startswith("#")
    prefix = re.compile(rf"(?:[ \t]*#+)?{LINE_PREFIX}" if is_commented else LINE_PREFIX)
    first, *rest = text[start : start + _MAX_COMMAND].split("\n")
    lines = [first]
    for line in (prefix.sub("", line, count=1) for line in rest):
        if not line.strip() or line.startswith("#"):
            continue
        if not (re.match(r"--?[A-Za-z][\w.-]*(?<!-)(?:[\s=]|$)", line) or _CONTINUED.search(lines[-1])):
            break
        lines.append(line)
    return words_of(" ".join(_CONTINUED.sub("", line).partition(" # ")[0] for line in lines))


def words_of(command: str) -> list[str]:
    """Split a command into words up to any pipe or redirection, and hide the values of secret flags."""
    joined = command.replace("\\\n", " ").replace("\n", " ")
    try:
        words = next(iter(shell.commands(joined)), [])
    except ValueError:
        words = joined.split()
    return [word for flag in flags.scan(words, _FLAG_START) for word in _redacted(flag).words]


def _redacted(flag: flags.WrittenFlag) -> flags.WrittenFlag:
    if not _SECRET.search(option_name(flag.spelling)):
        return flag
    return flag._replace(
        joined=None if flag.joined is None else "REDACTED", following=["REDACTED"] * len(flag.following)
    )


def options_of(words: list[str]) -> Options:
    """Return each flag and its values. An imported run's setup is a hash of these, so their form must not change."""
    return {
        option_name(spelling): joined or " ".join(following[:1] if "." in spelling else following)
        for spelling, joined, following in flags.scan(words, _FLAG_START)
        if spelling
    }


def dumped_options(dump: str) -> Options:
    """Read arguments that Python printed as a Namespace, a dataclass or a dictionary. A list becomes its words."""
    values = {option_name(name): value for name, value in _ARGUMENT.findall(dump) if value not in ("None", "", "''")}
    return {
        name: shlex.join(re.findall(r"'([^']*)'", value)) if value.startswith("['") else value.strip("'\"")
        for name, value in values.items()
        if not _SECRET.search(name)
    }
