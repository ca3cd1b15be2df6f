"""What each column of a price list holds. Its heading decides, and its values where a heading has two meanings."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import InputError
from ..catalogue import gpu_id, gpu_types
from ..money import OWNERSHIP_KEYS
from . import phrases

YES = ("true", "t", "yes", "y", "1", "1.0", "x", "✓", "✔")
NO = ("false", "f", "no", "n", "0", "0.0")

_GPU = r"(gpu|accelerator)"
_HOST = r"(host|v?cpus?|cores?|ram|memory)"
_MONEY = r"(prices?|usd|costs?|rate)"
_MEMORY = r"(mem|memory|ram)"
_SIZE_UNIT = r"( (gb|gib|mb|mib))?"
# A heading's words take the first meaning that they match in full.
_MEANINGS = {
    "ownership": "|".join(OWNERSHIP_KEYS).replace("_", " ") + "|utilisation",
    "gpu": rf"{_GPU}( ?(type|name|model|product))?|type|name|model|card|product",
    "count": rf"(num|n|number of|no of|total|min)? ?{_GPU} ?s( per \w+)?|({_GPU}s? ?)?(count|quantity|qty)|gpu num",
    "seller": r"offer|provider|cloud|vendor|(cloud )?provider( name)?|seller|supplier",
    "instance": r"(instance|machine|vm) ?(type|name|size)?",
    "sku": r"(arm )?sku( name)?|flavou?r|shape",
    "region": r"(arm )?region( name| code)?|location|(availability ?)?zone|data ?cent(er|re)",
    "currency": r".*\b(currency|ccy)( code)?",
    "unit": rf"({_MONEY} |pricing )?(units?( of measure)?|uom|per|period|basis|scope)|time unit|priced (per|by)"
    r"|((period|billing|billed) )?hours",
    "fraction": r".*\b(fraction(al)?|(?<=gpu )share|slices?|mig)\b.*",
    "stock": r"(is )?(available|availability|in stock|stock)( status)?|status",
    "sold out": r"(is )?(sold out|out of stock|unavailable)",
    "with host": rf"(includes?|incl|with) {_HOST}.*|{_HOST}.* included",
    "without host": rf"{_GPU} only",
    "ignored": r"(?!.*\b(incl\w*|with)\b).*\b(url|link|source|updated?(?! price)|increment|granularity|storage|disk"
    r"|egress|network|bandwidth|tokens?|mtok|tflops?|per (gb|gib|tb)|cost cent\w+|exchange|(spot|reserved) availab\w+"
    r"|(supports?|has) spot)\b.*",
    "fee": r"(upfront|up front|setup|one time)( fee| payment)?( costs?| prices?)?( usd)?",
    "discount": r"(?!price after).*(\bdiscount|\bsavings?(?! plan)|%|\bpct|\bpercent)\b.*",
    "host price": rf"{_HOST} (\w+ )*{_MONEY}\b.*|{_MONEY} per (v?cpu|core)\b.*",
    "terms": rf"(pricing|billing|billed|purchase|payment|rental|market|lifecycle|provisioning|{_MONEY}(?= \w))"
    r"( (type|model|option|mode|plan|term|tier|period|cycle|unit|interval|frequency))?|instance lifecycle"
    r"|(min |minimum |lease |reservation )?(terms?|commitment|contract|duration)( type| length| term| period)?"
    r"( (in )?(months|years))?|(reserved|commit) (months|years)",
    "price": rf".*\b({_MONEY}(?! (description|code|date))|per (hour|hr|h)|hourly|gpu hour)\b.*|(gpu )?(hour|hr|h)",
    "gpu memory": rf".*\b(vram|hbm|{_GPU} ({_MEMORY}|size)|video {_MEMORY}|{_MEMORY} per {_GPU})\b.*",
    "some memory": rf"(total )?(mem|memory)( size)?{_SIZE_UNIT}|gpu info",  # it may be the host's
    "cpus": r"(num )?(v ?)?(cpus?|cores)( count| cores)?",
    "label": r"(\w+ )?(type|tier|plan|class|option|category|priority|form|form factor|interface|interconnect|variant"
    r"|socket)|os|operating system|tenancy|flags",
}
_ONLY_ONE = ("seller", "instance", "sku")  # a second column of these only tells offers apart
_FLAG = re.compile(r"(is |use )?(on ?demand|spot|pre ?emptible|interruptible|reserved|committed|community)( \w+)?")


class Column(NamedTuple):
    position: int
    heading: str
    meaning: str  # a key of _MEANINGS, or `flag` for terms as true and false; empty if it is not known


def named_meaning(heading: str) -> str:
    spelt = phrases.words(heading)
    return next((meaning for meaning, pattern in _MEANINGS.items() if re.fullmatch(pattern, spelt)), "")


def find(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Column]:
    """Return the columns that have a heading, with exactly one for the GPU's name."""
    values = [{row[position] for row in rows} - {""} for position in range(len(headings))]
    found = [Column(at, heading, _meaning(heading, values[at])) for at, heading in enumerate(headings) if heading]
    named = [column for column in found if column.meaning == "gpu"]
    if not named:
        raise InputError(
            f"none of the columns {_listed(found)} names a GPU. Add a column gpu_model, with names such as H100."
        )
    gpu = max(named, key=lambda column: _names_gpus(column.heading, values[column.position]))
    columns: list[Column] = []
    for column in found:
        is_second = column.meaning in _ONLY_ONE and any(one.meaning == column.meaning for one in columns)
        if is_second or (column.meaning == "gpu" and column != gpu):
            columns.append(column._replace(meaning="label"))
        else:
            columns.append(column)
    return _in_dollars(columns)


def _meaning(heading: str, values: set[str]) -> str:
    meaning, spelt, said = named_meaning(heading), phrases.words(heading), phrases.read(heading)
    if meaning == "gpu" and values and all(re.fullmatch(r"\d\d?(\.\d+)?|NA", value) for value in values):
        return "count"
    if spelt == "type" and not any(re.search(r"\d|cpu", value.lower()) for value in values):
        return "label"
    if meaning:
        return meaning
    has_amounts = any(re.fullmatch(r"\W*[\d.,]+(\W*|/.*)", value) for value in values)
    if _FLAG.fullmatch(spelt) and (not has_amounts or all(value in (*YES, *NO) for value in values)):
        return "flag"
    is_a_rate = said.period and re.search(r"ly\b|\bper\b|annual", spelt)
    names_a_price = (said.terms or said.currency or is_a_rate or spelt.startswith("secure")) and not said.rest
    return "price" if has_amounts and (names_a_price or said.length) else ""  # such as `Spot` or `Monthly`


def _names_gpus(heading: str, values: set[str]) -> tuple[bool, bool]:
    """Rank a column such as `Type` or `Name` as the one that names the GPU."""
    return heading.lower().startswith(("gpu", "accelerator")), any(gpu_id(value) in gpu_types() for value in values)


def _in_dollars(columns: Sequence[Column]) -> list[Column]:
    """Leave out the prices in another currency where the list also has them in dollars."""
    prices = [column for column in columns if column.meaning == "price"]
    if not prices and not any(column.meaning == "ownership" for column in columns):
        raise InputError(
            f"cannot tell which of the columns {_listed(columns)} has the price. "
            "Name it after what it is, as in 'price per GPU per hour' or 'spot price per instance per month'."
        )
    foreign = [column for column in prices if phrases.read(column.heading).currency]
    in_dollars = {phrases.read(column.heading).terms for column in prices if column not in foreign}
    for column in foreign:
        if phrases.read(column.heading).terms not in in_dollars:
            raise InputError(
                f"the column {column.heading!r} may not be in US dollars. Convert its prices, and write USD in place"
                " of the currency in its heading."
            )
    return [column for column in columns if column not in foreign]


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(column.heading for column in columns)
