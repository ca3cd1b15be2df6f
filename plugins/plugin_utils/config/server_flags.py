"""The flags of each engine's server, read as its parser reads them, with short forms, negations and abbreviations.

A flag keeps the spelling that its user gave it, since that is part of a run's key. The tables are data in each engine's
folder. flags.yml has the fields of `FlagTable`. flags.txt has a line for each flag: its spellings, and after a bar
those that turn it off. A flag that takes no value has the bar. A test compares it with the engine's real parser.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import yaml

from ..records.keys import DEFAULT_ENGINE
from .flags import Flags
from .yaml_text import QuickLoader

_ENGINES = Path(__file__).parents[1] / "engines"


class Meaning(NamedTuple):
    name: str  # the full name, with any dotted key
    on: bool = True


@dataclass(frozen=True, eq=False)
class FlagTable:
    engine: str
    title: str  # the engine's name in a sentence
    version: str = ""  # that the table describes
    command: str = ""  # that takes the flags
    pasted: str = ""  # a pattern for the words that come before the flags in a pasted command
    short_with_value: dict[str, str] = field(default_factory=dict)  # the full names of flags like the -O of -O3
    entry_keys: dict[str, str] = field(default_factory=dict)  # the key of a model's entry that a flag stands for
    tp_includes_dp: bool = False  # its TP size counts the GPUs of all DP ranks
    dp_switch: Sequence[str] = ()  # a switch, and the flag that stands for dp beside it
    owned: dict[str, list[str]] = field(default_factory=dict)  # the flags that rentbench sets, by what to do instead
    lists: Sequence[str] = ()  # the flags that take several values

    @cached_property
    def _lines(self) -> list[str]:
        return (_ENGINES / self.engine / "flags.txt").read_text(encoding="utf-8").splitlines() if self.command else []

    @cached_property
    def _switches(self) -> set[str]:
        return {line.split()[0] for line in self._lines if "|" in line}

    @cached_property
    def spellings(self) -> dict[str, Meaning]:
        known: dict[str, Meaning] = {}
        for line in self._lines:
            on, _, off = line.partition("|")
            name = on.split()[0]
            known |= dict.fromkeys(on.split(), Meaning(name)) | dict.fromkeys(off.split(), Meaning(name, on=False))
        return known

    def meaning(self, flag: str) -> Meaning:
        """Return a flag's full name, and whether it turns the option on.

        An unknown or ambiguous flag keeps its spelling.
        """
        spelling, dot, key = flag.partition(".")
        found = _candidates(self, spelling)
        if len(found) != 1:
            return Meaning(flag)
        (only,) = found
        return Meaning(only.name + dot + key, only.on)

    def merged(self, earlier: Flags, later: Flags) -> Flags:
        """Merge two sets of flags. The later flags win, however either side spells them.

        Flags are passed in sorted order, and a parser takes the last. So an earlier one goes only if it sorts later.
        """
        result = dict(earlier)
        for flag, values in later.items():
            for other in [other for other in result if self.meaning(other).name == self.meaning(flag).name]:
                removal = values is None or result[other] is None
                is_overridden = self.meaning(other) == self.meaning(flag) if removal else other > flag
                if is_overridden:
                    del result[other]
            result[flag] = values
        return result

    def in_force(self, given: Flags) -> Flags:
        """Return the flags by their full names. A flag that is turned off has the value None."""
        passed = ((self.meaning(flag), values) for flag, values in sorted(given.items()) if values is not None)
        return {name: values if on else None for (name, on), values in passed}

    def accepts(self, flag: str) -> bool:
        """Return whether the engine has a flag of this spelling, or one that it abbreviates."""
        return bool(_candidates(self, flag.partition(".")[0]))

    def is_switch(self, flag: str) -> bool:
        """Return whether the flag takes no value."""
        return self.meaning(flag).name in self._switches

    def takes_one_value(self, flag: str) -> bool:
        """Return whether a flag is known to take one value at most."""
        return len(_candidates(self, flag.partition(".")[0])) == 1 and self.meaning(flag).name not in self.lists

    def remedy(self, flag: str) -> str | None:
        """Return what to do instead of giving a flag that rentbench sets. None for other flags, and negated ones."""
        name, on = self.meaning(flag)
        return next((text for text, names in self.owned.items() if on and (name in names or flag in names)), None)

    def doubts(self, given: Flags) -> Iterator[str]:
        """Yield a sentence for each flag that this version of the engine would refuse as it starts."""
        for flag, values in given.items():
            if values is None:
                continue
            spelling = flag.partition(".")[0]
            found = _candidates(self, spelling)
            if values and self.is_switch(spelling):
                yield f"{spelling} takes no value, so {self.title} will not start. Remove {values[0]}."
            elif not found:
                near = "".join(f" Did you mean {one}?" for one in get_close_matches(spelling, self.spellings, n=1))
                yield f"{self.title} {self.version} has no flag {spelling}, and will not start.{near}"
            elif len(found) > 1:
                names = " or ".join(sorted({one.name for one in found})[:4])
                yield f"{spelling} could be {names}, so {self.title} will not start. Write it in full."


@cache
def _candidates(table: FlagTable, spelling: str) -> frozenset[Meaning]:
    spelling = next((full for short, full in table.short_with_value.items() if spelling.startswith(short)), spelling)
    if spelling in table.spellings:
        return frozenset([table.spellings[spelling]])
    return frozenset(meaning for known, meaning in table.spellings.items() if known.startswith(spelling))


@cache
def tables() -> dict[str, FlagTable]:
    """Return each engine's table by its name. The default engine's is first."""
    paths = sorted(_ENGINES.glob("*/flags.yml"), key=lambda path: (path.parent.name != DEFAULT_ENGINE, path))
    fields = {path.parent.name: yaml.load(path.read_bytes(), QuickLoader) for path in paths}
    return {engine: FlagTable(engine, **table) for engine, table in fields.items()}


def owner(flag: str, but_for: str) -> FlagTable | None:
    """Return the other engine that has a flag of exactly this spelling, where this one has none like it."""
    if tables()[but_for].accepts(flag):
        return None
    return next((table for table in tables().values() if flag.partition(".")[0] in table.spellings), None)


def remedy_for_any_engine(flag: str) -> str | None:
    """Return what to do instead of giving a flag that rentbench sets for each engine that has it."""
    remedies = [table.remedy(flag) for table in tables().values() if table.accepts(flag) or table.remedy(flag)]
    return remedies[0] if remedies and all(remedies) else None


def takes_one_value_for_any_engine(flag: str) -> bool:
    answers = [table.takes_one_value(flag) for table in tables().values() if table.accepts(flag)]
    return bool(answers) and all(answers)
