"""What a heading or a cell says about a price, as in `Spot price ($/GPU/hr)`, `per month` or `1yr commitment`."""

import re
from functools import cache
from typing import NamedTuple

from ...text import one_line
from ..money import HOURS_PER_MONTH

HOURS = {"second": 1 / 3600, "minute": 1 / 60, "hour": 1, "day": 24, "week": 168}
HOURS |= {"month": HOURS_PER_MONTH, "year": 12 * HOURS_PER_MONTH}
LONG_PERIODS = {"day": "daily", "week": "weekly", "month": "monthly", "year": "yearly"}

_SPOT = r"spot|pre ?empt[ia][bv]l?e|interrupt[ia]ble|low priority|bid"
_RESERVED = r"reserved|reservation|commit(ted|ment)?( use)?|contract|savings? plan|cud|capacity block"
_TERMS = {
    "on demand": rf"on ?demand|pay as you go|payg|(no[nt]?|un|without) ?({_SPOT}|{_RESERVED})|0 (months|years)",
    "spot": _SPOT,
    "reserved": _RESERVED,
    "community": r"community",
}
_PERIODS = {  # the shortest comes first, since `monthly plan, per hour` is an hourly price
    "second": r"seconds?|secs?|(?<=per )s|(?<=per gpu )s",
    "minute": r"minutes?|(?<=per )mins?|(?<=per gpu )mins?|^min$",
    "hour": r"hours?|hourly|hrs?|h",
    "day": r"days?|daily",
    "week": r"weeks?|weekly|wks?",
    "month": r"months?|monthly|mos?|mths?",
    "year": r"years?|yearly|yrs?|(?<=per )y|annual(ly)?|annum",
}
_MACHINE = r"instance|machine|node|server"
_PER_GPU = rf"per (gpu|card)(?! ({_MACHINE}))"
_SCOPES = {
    "gpu": rf"{_PER_GPU}|(?<!all )(?<!total )(gpu|accelerator|card)(?!( .*per)? ({_MACHINE}))",
    "instance": rf"{_MACHINE}|vm|pod|per host|all gpus|total gpu",
}
_LENGTH = r"(?<!per )([1-9]\d*|one|two|three|six) ?(w|wk|week|m|mo|month|y|yr|year)s?"
_LENGTH_UNITS = {"w": "week", "m": "month", "y": "year"}
_GPUS = r"([2-9]|16) ?(?:x|x? ?gpus?)|x([2-9]|16)"
_CURRENCY = (
    r"[€£¥₹₩₽]|eur|euros?|gbp|cad|aud|nzd|chf|sek|nok|dkk|pln|czk|inr|jpy|cny|rmb|krw|sgd|hkd|twd|brl|mxn|zar|rub"
    r"|aed|cents?|credits|(c|ca|a|au|nz|s|hk|r) usd"
)
_FILLER = (
    r"prices?|pricing|costs?|rates?|usd|us|dollars?|per|each|an?|in|1|gpu|instances|term|billed|cloud|secure"
    r"|standard|regular|normal|default|list|retail|public|consumption|none|no|n|na|false|0|upfront"
)


class Phrase(NamedTuple):
    """Each part is empty where the text does not say."""

    terms: frozenset[str] = frozenset()  # keys of _TERMS
    length: str = ""  # of a contract, such as 3 years
    period: str = ""  # that the price is for, as a key of HOURS
    scope: str = ""  # gpu or instance
    gpus: int = 0  # of that instance
    currency: str = ""  # other than US dollars
    is_a_rate: bool = False  # it has `per` or a slash
    rest: str = ""  # the words that are not understood


@cache
def words(text: str) -> str:
    """Return a text as lower-case words, however they were joined."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{3})(?=[A-Z][a-z]{2})", " ", one_line(text)).lower()
    spaced = re.sub(r"(prices?|costs?|usd|hour(?:ly|s)?|month(?:ly|s)?|(?<!v)gpus?|[€£¥₹₩₽])", r" \1 ", spaced)
    return " ".join(re.findall(r"[^\W_]+|[€£¥₹₩₽%]", spaced.replace("$", " usd ").replace("/", " per ")))


@cache
def read(text: str) -> Phrase:
    """Return what a text says."""
    rest = words(text)

    def take(pattern: str) -> re.Match[str] | None:
        """Remove a pattern's whole words from the rest, and return its first match."""
        nonlocal rest
        whole = re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")
        found, rest = whole.search(rest), whole.sub("", rest)
        return found

    currency, length, gpus = take(_CURRENCY), take(_LENGTH), take(_GPUS)
    terms = [name for name, pattern in _TERMS.items() if take(pattern)]
    periods = [name for name, pattern in _PERIODS.items() if take(pattern)]
    scopes = [name for name, pattern in _SCOPES.items() if take(pattern)]
    take(_FILLER)
    plural = "s" if length and length[1] not in ("1", "one") else ""
    return Phrase(
        terms=frozenset(terms),
        length=f"{length[1]} {_LENGTH_UNITS[length[2][0]]}{plural}" if length else "",
        period=next(iter(periods), ""),
        scope="instance" if gpus and not re.search(_PER_GPU, words(text)) else next(iter(scopes), ""),
        gpus=int(gpus[1] or gpus[2]) if gpus else 0,
        currency=currency[0] if currency else "",
        is_a_rate="per" in words(text).split(),
        rest=" ".join(rest.split()),
    )
