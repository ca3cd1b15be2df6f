"""Choosing a file's rows by the values of any column."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd

from ...errors import InputError
from ...protocol.traffic import Where
from ...text import listed
from . import columns, values

_EMPTY = ("", "na", "n/a", "nan", "null", "none")  # each of which a table reads as an empty cell
_MAY_BE_ABSENT = ("", "true", "false")


class Choice:
    """Chooses rows a part at a time, and remembers what it has seen for a refusal."""

    def __init__(self, where: Where) -> None:
        self._where = where
        self._wanted: dict[str, set[str]] = defaultdict(set)
        self._seen: dict[str, Counter[str]] = defaultdict(Counter)
        self._chosen = 0
        for column, value in where:
            self._wanted[column].update(_compared(values.texts(pd.Series([value]))))

    def needs(self, name: str) -> bool:
        return any(columns.is_called(name, column) for column in self._wanted)

    def rows_of(self, frame: pd.DataFrame) -> pd.DataFrame:
        keep = pd.Series(True, index=frame.index)
        for column, wanted in self._wanted.items():
            called = [name for name in frame.columns if columns.is_called(name, column)]
            cells = values.texts(values.merged(frame, sorted(called, key=len)))
            self._seen[column].update(values.tally(cells))
            keep &= _compared(cells).isin(wanted)
        self._chosen += keep.sum()
        return frame[keep]

    def refuse_mistakes(self, names: Sequence[str]) -> None:
        """Once the whole file is read, refuse a column or a value that it does not have."""
        for column, wanted in self._wanted.items():
            if not any(columns.is_called(name, column) for name in names):
                raise InputError(f"it has no column {column} to choose rows by. {columns.named(names)}")
            seen = self._seen[column]
            if absent := wanted - {*map(str.casefold, seen), *_MAY_BE_ABSENT}:
                labels = [label for label, rows in seen.items() if _is_label(column, label, rows)]
                has = f" Its {column} has {listed(labels)}." if labels else ""
                raise InputError(f"no row has {column}={min(absent)}.{has} Change where.")
        if self._where and not self._chosen:
            raise InputError(f"no row has {' and '.join(map('='.join, self._where))}. Change where.")


def _compared(cells: "pd.Series[str]") -> "pd.Series[str]":
    folded = cells.str.casefold()
    return folded.mask(folded.isin(_EMPTY), "")


def _is_label(column: str, value: str, rows: int) -> bool:
    """Return whether a value may be shown, as a prompt may not."""
    is_short = len(value.split()) == 1 or (len(value.split()) == 2 and rows > 1)
    return is_short and columns.meaning_of(columns.last_key(column)) not in columns.TEXT
