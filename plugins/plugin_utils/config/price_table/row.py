"""One row of a price list, and what its cells say."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..offers import is_blank
from . import phrases
from .phrases import LONG_PERIODS, Phrase

YES = ("true", "t", "yes", "y", "1", "1.0", "x", "✓", "✔")
NO = ("false", "f", "no", "n", "0", "0.0")

_QUALIFIERS = ("unit", "flag", "terms", "label", "instance", "sku", "stock", "remark", "title")
_COUNTED_NAMES = r"(?i)(?P<count>[\d./]+) ?[x×] ?(?P<name>.+)", r"(?i)(?P<name>.+) [x×] ?(?P<count>\d+)"  # 8x H100
_WHOLE = (*NO, "1", "1.0", "1/1", "100%", "full", "whole", "disabled")
_MIG_PROFILE = re.compile(r"\b[1-4]g\.\d+gb\b", re.IGNORECASE)


class Cell(NamedTuple):
    heading: str
    meaning: str  # of its column
    value: str

    def __str__(self) -> str:
        where = self.heading if self.meaning == "title" else f"the column {self.heading!r}"
        return f"{self.value!r} in {where}"

    @property
    def said(self) -> Phrase:
        """What it says about the prices in its row. Free text says only what cannot be about something else."""
        said, heading = phrases.read(self.value), phrases.read(self.heading)
        if self.meaning == "unit":
            return phrases.read(f"per {self.value}")
        if self.meaning in ("instance", "sku"):
            return Phrase(terms=said.terms)
        is_a_number = re.fullmatch(r"[1-9]\d*(\.0)?", self.value)
        if self.meaning == "terms" and heading.period and is_a_number:
            return phrases.read(f"{float(self.value):g} {heading.period}")  # 12 under `Term (months)`
        if self.meaning in ("flag", "terms") and self.value.lower() in YES:
            return Phrase(terms=heading.terms)
        if self.meaning == "terms" and (said.period in LONG_PERIODS or is_a_number):
            said = said._replace(terms=said.terms | heading.terms)  # `monthly` or `12` under `Commitment`
        if "on demand" in said.terms:
            said = said._replace(terms=said.terms - {"spot", "reserved"})  # `on-demand/spot` states neither
        if self.meaning == "title":
            said = said._replace(terms=frozenset(), length="")
        if said.rest or said.gpus or not said.is_a_rate:
            said = said._replace(scope="", gpus=0)
        if self.meaning in ("flag", "terms", "label"):
            return said
        if said.rest:
            return Phrase(period=said.period if said.is_a_rate or self.meaning == "title" else "")
        return said if said.terms else said._replace(length="")  # `2 weeks` may be the time to deliver


@dataclass(frozen=True, eq=False)
class Row:
    place: str
    all_cells: Sequence[Cell]

    def cells(self, *meanings: str) -> list[Cell]:
        return [cell for cell in self.all_cells if cell.meaning in meanings]

    def filled(self, *meanings: str) -> list[Cell]:
        return [cell for cell in self.cells(*meanings) if not is_blank(cell.value)]

    def first(self, meaning: str) -> str:
        return next((cell.value for cell in self.filled(meaning)), "")

    @cached_property
    def qualifiers(self) -> dict[Cell, Phrase]:
        """The cells that may qualify its prices, and what each says."""
        return {cell: cell.said for cell in self.filled(*_QUALIFIERS)}

    @cached_property
    def price_headings(self) -> list[Phrase]:
        return [phrases.read(cell.heading) for cell in self.cells("price")]

    def terms(self, heading: Phrase) -> str:
        """Return the words that a price's terms add to its offer's name. Renting on demand adds none."""
        with_own_column = _terms_in([phrases.read(cell.heading) for cell in self.filled("price")])
        terms = _terms_in(self.qualifiers.values()) - with_own_column
        if "on demand" in heading.terms:
            terms -= {"spot", "reserved"}
        terms |= _terms_in([heading])
        named = ["community"] if "community" in terms else []
        if "spot" in terms:
            named.append("spot")
        elif "reserved" in terms:
            named += ["reserved", next((one.length for one in (heading, *self.qualifiers.values()) if one.length), "")]
        return " ".join(named).strip()

    @cached_property
    def _counted_name(self) -> tuple[str, str]:
        for pattern in _COUNTED_NAMES:
            if counted := re.fullmatch(pattern, self.first("gpu")):
                return counted["count"], counted["name"]
        return self.first("count"), self.first("gpu")

    @property
    def gpu_name(self) -> str:
        return self._counted_name[1]

    @cached_property
    def count(self) -> str:
        """The number of GPUs as it is written, such as `8`, `0.5` or `1-8`."""
        return re.sub(r"gpus?|[x× ]|[.,]0+$", "", self._counted_name[0].lower())

    @property
    def gpus(self) -> int:
        """The number of GPUs, or 0 if the row does not give one whole number."""
        return int(self.count) if re.fullmatch(r"\d{1,6}", self.count) else 0

    @property
    def has_whole_gpus(self) -> bool:
        is_per_gpu = any(heading.scope == "gpu" for heading in self.price_headings)
        if re.fullmatch(r"\d*[.,/]\d+", self.count) or (self.count == "0" and not is_per_gpu):
            return False
        is_shared = any(cell.value.lower() not in _WHOLE for cell in self.filled("fraction"))
        return not is_shared and not any(_MIG_PROFILE.search(one.value) for one in self.cells("sku", "label", "remark"))


def _terms_in(said: Collection[Phrase]) -> set[str]:
    terms = {name for one in said for name in one.terms}
    return terms | {"reserved"} if any(one.length for one in said) else terms
