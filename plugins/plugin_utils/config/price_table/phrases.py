"""What a heading or a cell says about a price, as in `Spot price ($/GPU/hr)`, `per month` or `1yr commitment`."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from ...text import one_line
from ..money import HOURS_PER_MONTH

ON_DEMAND = "on demand"
HOURS = {"second": 1 / 3600, "minute": 1 / 60, "hour": 1, "day": 24, "week": 168}
HOURS |= {"month": HOURS_PER_MONTH, "year": 12 * HOURS_PER_MONTH}

_TERMS = {
    ON_DEMAND: r"on ?demand|pay as you go|payg|(?:non?|not|un) ?(?:spot|pre ?empti[bv]l?e|interruptible|reserved)",
    "spot": r"spot|pre ?empt[ia][bv]l?e|interrupt[ia]ble|low priority|bid",
    "reserved": r"reserved|reservation|commit(?:ted|ment)?(?: use)?|contract|savings? plan|cud|capacity block|prepaid",
    "community": r"community",
}
_PERIODS = {
    "second": r"seconds?|secs?|per (?:gpu )?s",
    "minute": r"minutes?|per (?:gpu )?mins?|^min$",
    "hour": r"hours?|hourly|hrs?|h",
    "day": r"days?|daily",
    "week": r"weeks?|weekly|wks?",
    "month": r"months?|monthly|mos?|mths?",
    "year": r"years?|yearly|yrs?|y|annual(?:ly)?|annum",
}
_SCOPES = {
    "gpu": r"(?<!all )(?<!total )(?:gpu|accelerator|card)(?! (?:instance|machine|node|server))",
    "instance": r"instance|machine|node|server|vm|pod|per host|all gpus|total gpu",
}
_LENGTH = r"(?<!per )([1-9]\d*|one|two|three|six) ?(w|wk|week|m|mo|month|y|yr|year)s?"
_LENGTH_UNITS = {"w": "week", "m": "month", "y": "year"}
_GPUS = r"(?:([2-9]|16) ?(?:x|x? ?gpus?)|x([2-9]|16))"
_CURRENCY = (
    r"([€£¥₹₩₽]|eur|euros?|gbp|cad|aud|nzd|chf|sek|nok|dkk|pln|czk|inr|jpy|cny|rmb|krw|sgd|hkd|twd|brl|mxn|zar|rub"
    r"|aed|cents?|credits|(?:c|ca|a|au|nz|s|hk|r) usd)"
)
_FILLER = (
    r"prices?|pricing|costs?|rate|usd|us|dollars?|per|an?|1|gpu|instances|term|billed|cloud|secure|standard|regular"
    r"|normal|default|list|retail|public|consumption|none|no|n|na|false|0|upfront"
)


class Phrase(NamedTuple):
    """Each part is empty where the text does not say."""

    terms: frozenset[str]  # such as spot
    length: str  # of a contract, such as 3 years
    period: str  # that the price is for, as a key of HOURS
    scope: str  # gpu or instance
    gpus: int  # of that instance
    currency: str  # other than US dollars
    rest: str  # the words that are not understood

    @property
    def is_in_dollars(self) -> bool:
        """Whether it is understood in full, and names no other currency."""
        return not (self.currency or self.rest)


def words(text: str) -> str:
    """Return a text as lower-case words, however they were joined."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{3})(?=[A-Z][a-z]{2})", " ", one_line(text)).lower()
    spaced = re.sub(r"(prices?|usd|hour(?:ly|s)?|month(?:ly|s)?|(?<!v)gpus?|[€£¥₹₩₽])", r" \1 ", spaced)
    return " ".join(re.findall(r"[^\W_]+|[€£¥₹₩₽%]", spaced.replace("$", " usd ").replace("/", " per ")))


@cache
def read(text: str) -> Phrase:
    rest = words(text)
    currency, rest = _take(_CURRENCY, rest)
    length, rest = _take(_LENGTH, rest)
    gpus, rest = _take(_GPUS, rest)
    _, rest = _take(r"(?:no|without) (?:commitment|contract|reservation)|0 (?:months|years)", rest)
    terms, rest = _take_each(_TERMS, rest)
    scopes, _ = _take_each(_SCOPES, rest)
    periods, rest = _take_each(_PERIODS, rest)
    _, rest = _take_each(_SCOPES | {"filler": _FILLER}, rest)
    return Phrase(
        terms=frozenset(terms),
        length=_length(length[1], length[2]) if length else "",
        period=min(periods, key=HOURS.__getitem__, default=""),  # `monthly plan, per hour` is an hourly price
        scope="instance" if gpus else next(iter(scopes), ""),
        gpus=int(gpus[1] or gpus[2]) if gpus else 0,
        currency=currency[1] if currency else "",
        rest=" ".join(rest.split()),
    )


def _take(pattern: str, text: str) -> tuple[re.Match[str] | None, str]:
    """Return the first match of whole words, and the text without any of them."""
    whole = re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")
    return whole.search(text), whole.sub("", text)


def _take_each(patterns: Mapping[str, str], text: str) -> tuple[list[str], str]:
    names = []
    for name, pattern in patterns.items():
        found, text = _take(pattern, text)
        if found:
            names.append(name)
    return names, text


def _length(number: str, unit: str) -> str:
    return f"{number} {_LENGTH_UNITS[unit[0]]}{'' if number in ('1', 'one') else 's'}"


def name_terms(terms: Collection[str], length: str) -> str:
    """Return the words that terms add to an offer's name. Renting on demand adds none."""
    named = ["community"] if "community" in terms else []
    if "spot" in terms:
        named.append("spot")
    elif "reserved" in terms or length:
        named += ["reserved", length]
    return " ".join(named).strip()
