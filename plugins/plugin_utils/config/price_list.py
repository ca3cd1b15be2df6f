"""Read prices per GPU-hour as people write them: in a YAML or CSV list, or after `--price`."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import yaml

from ..errors import InputError, suggest
from ..files import MIB, read_text
from . import yaml_text
from .catalogue import gpu_type
from .money import Quote
from .offers import ListedPrice, are_offers, gpu_of, offer_id, parse_offer
from .price_csv import csv_entries
from .price_table.columns import named_meaning

PriceList = dict[str, Quote | None]  # by offer; None where the price is left blank
WRAPPER = "prices"  # a YAML list may be under this key, as it is in a study
TABLE_LIMIT = 16 * MIB  # a large provider lists every instance in every zone
_TABLES = (".csv", ".tsv")


def read_price_list(path: Path, needed: Collection[str] | None = None) -> PriceList:
    """Read a list. A table's unusable rows for GPU types that are not `needed` are no reason to refuse it."""
    text = read_text(path, TABLE_LIMIT if path.suffix.lower() in _TABLES else MIB)
    try:
        if _is_yaml(path.suffix.lower(), text):
            return collect(yaml_entries(normalise(text)))
        return collect(csv_entries(unicodedata.normalize("NFKC", text), needed))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _is_yaml(suffix: str, text: str) -> bool:
    if suffix in _TABLES:
        return False
    return suffix in (".yml", ".yaml", ".json") or bool(re.search(r"^[^,;\t#\n]+:\s", text, re.MULTILINE))


def read_price_flags(
    flags: Iterable[str], known: Collection[str], lacking: str, *, new_offers: bool = False
) -> PriceList:
    """Read each `--price GPU=USD` or `GPU@OFFER=USD`. The last one for an offer wins.

    A type or an offer that is not `known` is refused. `lacking` starts that message, as in "the inventory has".
    """
    prices: PriceList = {}
    for flag in flags:
        name, _, written = (part.strip() for part in flag.partition("="))
        if not (name and written):
            raise InputError(f"--price {flag}: expected GPU=USD, such as h100=1.91. A shell drops an unquoted $2.")
        offer = parse_offer(name)
        gpu = gpu_of(offer)
        if gpu not in known:
            raise InputError(f"--price {flag}: {lacking} no such GPU type. {suggest(gpu, known)}")
        if offer not in known and not new_offers:
            raise InputError(f"--price {flag}: {lacking} no such offer. {suggest(offer, known)}")
        prices |= collect([ListedPrice(f"--price {flag}", name, written)])
    return prices


def normalise(text: str) -> str:
    """Replace the tabs, no-break spaces and full-width digits in a YAML list. Comments stay as they are."""
    return re.sub(r"(?m)^[^#\n]+", lambda found: unicodedata.normalize("NFKC", found[0]).expandtabs(2), text)


def collect(entries: Iterable[ListedPrice]) -> PriceList:
    prices: PriceList = {}
    for entry in entries:
        offer, quote = parse_offer(entry.offer), entry.quote
        if prices.setdefault(offer, quote) != quote:
            raise InputError(
                f"{entry.place}: {entry.offer} already has another price. Keep one of the two, or name each offer,"
                " as in h100@spot."
            )
    return prices


def yaml_entries(text: str) -> Iterator[ListedPrice]:
    """Yield the entries of a YAML list. It reads nodes, which keep their lines, repeated keys and numbers' spelling."""
    for place, key, node in _pairs(yaml_text.compose(text)):
        if key == WRAPPER:
            for pair in _pairs(node):
                yield from _entries_of_type(*pair)
        else:
            yield from _entries_of_type(place, key, node)


def _entries_of_type(place: str, gpu: str, node: yaml.Node) -> list[ListedPrice]:
    inner = _pairs(node) if isinstance(node, yaml.MappingNode) else []
    for line, key, _ in inner:
        if named_meaning(key) in ("count", "gpu memory", "some memory", "currency", "unit"):
            raise InputError(
                f"{line}: {key} would be read as an offer for {gpu}. Give only US dollars for one GPU and one hour, as"
                f" in `a100 80gb: 1.79`, or write the list as CSV with {key} as a column."
            )
    if are_offers([key for _, key, _ in inner]):
        return [_entry(line, offer_id(gpu, name), value) for line, name, value in inner]
    return [_entry(place, gpu, node)]


def _entry(place: str, offer: str, node: yaml.Node) -> ListedPrice:
    if isinstance(node, yaml.MappingNode):
        return ListedPrice(place, offer, {key: _scalar(value) for _, key, value in _pairs(node)})
    return ListedPrice(place, offer, _scalar(node))


def _pairs(node: yaml.Node | None) -> list[tuple[str, str, yaml.Node]]:
    if node is None or node.tag.endswith(":null"):
        return []
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"{yaml_text.line(node)}: expected GPU types and their prices, in lines such as `h100: 1.91`.")
    for key, value in node.value:
        if node.flow_style and _scalar(key).isdigit() and not value.value:
            raise InputError(f"{yaml_text.line(key)}: a comma inside braces splits the number. Write it with a point.")
    return [(yaml_text.line(key), _scalar(key), value) for key, value in node.value]


def _scalar(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise InputError(f"{yaml_text.line(node)}: expected one value, as in `h100: 1.91`.")
    return str(node.value)


def by_family(flagged: PriceList, types: Collection[str]) -> PriceList:
    """Return the flags' prices, with a family's price also given to each product that takes its settings.

    That holds only where the product is among the `types` in use and the family itself is not.
    """
    inherited = {}
    for gpu in types:
        family = gpu_type(gpu).stands_for
        if family and family in flagged and family not in types:
            inherited[gpu] = flagged[family]
    return inherited | flagged
