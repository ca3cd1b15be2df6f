"""One row of a price list, and what its cells say about the machine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from ...errors import InputError
from ..money import parse_number
from ..offers import is_blank
from .columns import NO, YES, Column

_COUNT_BEFORE = re.compile(r"(?P<count>[\d./]+) ?[x×] ?(?P<name>.+)", re.IGNORECASE)  # such as 8x H100
_COUNT_AFTER = re.compile(r"(?P<name>.+) [x×] ?(?P<count>\d+)", re.IGNORECASE)
_WHOLE = ("", *NO, "1", "1.0", "1/1", "100%", "full", "whole", "none", "-", "n/a", "disabled")
_MIG_PROFILE = re.compile(r"\b[1-4]g\.\d+gb\b", re.IGNORECASE)
_NO_STOCK = re.compile(r"unavailable|not.available|sold.?out|out.of.stock|coming.soon|wait.?list|retired|none")


@dataclass(frozen=True, eq=False)
class Row:
    place: str
    columns: Sequence[Column]
    fields: Sequence[str]

    def cells(self, *meanings: str) -> list[tuple[Column, str]]:
        return [(column, self.fields[column.position]) for column in self.columns if column.meaning in meanings]

    def filled(self, *meanings: str) -> list[tuple[Column, str]]:
        return [(column, value) for column, value in self.cells(*meanings) if not is_blank(value)]

    def first(self, meaning: str) -> str:
        return next((value for _, value in self.filled(meaning)), "")

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    @cached_property
    def _counted_name(self) -> tuple[str, str]:
        written = self.first("gpu")
        counted = _COUNT_BEFORE.fullmatch(written) or _COUNT_AFTER.fullmatch(written)
        return (counted["count"], counted["name"]) if counted else (self.first("count"), written)

    @property
    def gpu_name(self) -> str:
        return self._counted_name[1]

    @cached_property
    def count(self) -> float | None:
        """The number of GPUs, if the row gives one."""
        written = re.sub(r"gpus?|[x×]", "", self._counted_name[0].lower()).strip()
        if re.fullmatch(r"\d+/[1-9]\d*", written):
            return float(Fraction(written))
        try:
            return parse_number(written) if written else None
        except InputError:
            raise self.error(
                f"{self._counted_name[0]!r} is not a number of GPUs. Write one number, with a row for each size."
            ) from None

    @property
    def has_whole_gpus(self) -> bool:
        if self.count is not None and (self.count < 1 or self.count % 1):
            return False
        is_shared = any(value.lower() not in _WHOLE for _, value in self.cells("fraction"))
        return not is_shared and not any(_MIG_PROFILE.search(value) for _, value in self.cells("sku", "label", ""))

    @property
    def sold_out_in(self) -> str:
        """The heading of the column that says that the machine cannot be rented, if any."""
        for column, value in self.cells("stock", "sold out"):
            marks = NO if column.meaning == "stock" else YES
            if value.lower() in marks or _NO_STOCK.fullmatch(value.lower()):
                return column.heading
        return ""
