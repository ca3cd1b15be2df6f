"""What each column of a price list holds. Its heading decides, and its values where a heading has two meanings."""

import re
from collections.abc import Sequence

from ...errors import InputError
from ..catalogue import gpu_id, gpu_types
from ..money import OWNERSHIP_KEYS
from . import phrases
from .row import NO, YES

_GPU = r"(gpu|accelerator)"
_HOST = r"(host|v?cpus?|cores?|ram|memory)"
_MONEY = r"(prices?|usd|costs?|rate)"
_MEMORY = r"(mem|memory|ram)"
# A heading's words take the first meaning that they match in full. Those that match none are of a `remark`.
_MEANINGS = {
    "ownership": "|".join(OWNERSHIP_KEYS).replace("_", " ") + "|utilisation",
    "gpu": rf"{_GPU}( ?(type|name|model|product))?|type|name|model|card|product",
    "count": rf"(num|n|number of|no of|total)? ?{_GPU} ?s( per \w+)?|({_GPU}s? ?)?(count|quantity|qty)|gpu num",
    "seller": r"offer|cloud|vendor|(cloud )?provider( name)?|seller|supplier",
    "instance": r"(instance|machine|vm) ?(type|name|size)?",
    "sku": r"(arm )?sku( name)?|flavou?r|shape",
    "region": r"(arm )?region( name| code)?|location|(availability ?)?zone|data ?cent(er|re)",
    "currency": r".*\b(currency|ccy)( code)?",
    "unit": rf"({_MONEY} |pricing )?(units?( of measure)?|uom|per|period|basis|scope)|time unit|priced (per|by)"
    r"|((period|billing|billed) )?hours( per \w+)?",
    "fraction": r".*\b(fraction(al)?|(?<=gpu )share|slices?|mig)\b.*",
    "stock": r"(is )?(available|availability|in stock|stock)( status)?|status",
    "sold out": r"(is )?(sold out|out of stock|unavailable)",
    "with host": rf"(includes?|incl|with) {_HOST}.*|{_HOST}.* included",
    "without host": rf"{_GPU} only",
    "ignored": r"(\w+ )?(storage|disk|egress|network|bandwidth|exchange)\b(?<!incl storage).*|(supports?|has) spot"
    r"|.*\b(url|link|source|date|updated?( at)?|increment|granularity|cost cent\w+|discount( rate)?)"
    rf"|{_MONEY} (description|code)"
    r"|.*(\b(tokens?|mtok|tflops?|per (gb|gib|tb)|(spot|reserved) availab\w+|savings?(?! plan)|pct|percent)\b|%$).*",
    "extra cost": rf"(upfront|up front|setup|one time)( fee| payment)?( {_MONEY})*|{_HOST} (\w+ )*{_MONEY}\b.*"
    rf"|{_MONEY} per (v?cpu|core)\b.*",
    "terms": rf"(pricing|billing|billed|purchase|payment|rental|market|lifecycle|provisioning|{_MONEY}(?= \w))"
    r"( (type|model|option|mode|plan|term|tier|period|cycle|unit|interval|frequency))?|instance lifecycle"
    r"|(min |minimum |lease |reservation )?(terms?|commitment|contract|duration)( type| length| term| period)?"
    r"( (in )?(months|years))?|(reserved|commit) (months|years)",
    "price": rf".*\b({_MONEY}|per (hr|h)|hour|hourly)\b.*|(gpu )?(hr|h)",
    "gpu memory": rf".*\b(vram|hbm|{_GPU} ({_MEMORY}|size)|video {_MEMORY}|{_MEMORY} per {_GPU})\b.*",
    "some memory": r"(total )?(mem|memory)( size)?( (gb|gib|mb|mib))?|gpu info|size",  # it may be the host's
    "cpus": r"(num )?(v ?)?(cpus?|cores)( count| cores)?",
    "label": r"(\w+ )?(type|tier|plan|class|option|category|priority|form|form factor|interface|interconnect|variant"
    r"|socket)|os|operating system|tenancy|flags",
}
_ONLY_ONE = ("gpu", "seller", "instance")  # any further column of these only tells offers apart
_FLAG = r"(is |use )?(on ?demand|spot|pre ?emptible|interruptible|reserved|committed|community)( \w+)?"


def named_meaning(heading: str) -> str:
    """Return what a heading says that its column holds."""
    spelt = phrases.words(heading)
    return next((meaning for meaning, pattern in _MEANINGS.items() if re.fullmatch(pattern, spelt)), "remark")


def are_headings(row: Sequence[str]) -> bool:
    """Return whether a row names the columns."""
    return sum(map(bool, row)) > 1 and not row[0].startswith("#") and "gpu" in map(named_meaning, row)


def meanings(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Return each column's meaning: a key of _MEANINGS, `remark`, or `flag` for terms as true and false."""
    values = [{row[at].lower() for row in rows} - {""} for at in range(len(headings))]
    found = list(map(_meaning, headings, values))
    listed = ", ".join(filter(None, headings))
    if "gpu" not in found:
        raise InputError(f"none of the columns {listed} names a GPU. Add a column gpu_model, with names such as H100.")
    if "price" not in found and "ownership" not in found:
        raise InputError(
            f"cannot tell which of the columns {listed} has the price. "
            "Name it after what it is, as in 'price per GPU per hour' or 'spot price per instance per month'."
        )
    for meaning in _ONLY_ONE:
        positions = [at for at, one in enumerate(found) if one == meaning]
        if meaning == "gpu":
            positions.sort(key=lambda at: _names_gpus(headings[at], values[at]), reverse=True)
        for at in positions[1:]:
            found[at] = "label"
    return found


def _meaning(heading: str, values: set[str]) -> str:
    meaning, spelt, said = named_meaning(heading), phrases.words(heading), phrases.read(heading)
    if meaning == "gpu" and values and all(re.fullmatch(r"\d\d?(\.\d+)?|na", value) for value in values):
        return "count"
    if spelt == "type" and not any(re.search(r"\d|cpu", value) for value in values):
        return "label"
    if spelt in ("period", "basis", "scope", "units"):
        units = [phrases.read(f"per {value}") for value in values]
        return "unit" if any(unit.period or unit.scope for unit in units) else "label"
    if meaning != "remark":
        return meaning
    if any(value.endswith("%") for value in values):
        return "ignored"
    has_amounts = any(re.fullmatch(r"\W*\d[\d.,]*(\W*|/.*)", value) for value in values)
    if re.fullmatch(_FLAG, spelt) and (not has_amounts or values <= {*YES, *NO}):
        return "flag"
    is_a_rate = said.period and re.search(r"ly\b|\bper\b|annual", spelt)
    names_a_price = said.terms or said.currency or is_a_rate or spelt.startswith("secure")
    if has_amounts and (said.length or (names_a_price and not said.rest)):
        return "price"  # such as `Spot`, `Monthly` or `3 years`
    return "remark"


def _names_gpus(heading: str, values: set[str]) -> tuple[bool, bool]:
    """Rank a column such as `Type` or `Name` as the one that names the GPU."""
    return heading.lower().startswith(("gpu", "accelerator")), any(gpu_id(value) in gpu_types() for value in values)
