"""Add prices to a results folder's prices.yml, and keep everything that the user wrote there."""

import io
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ..files import read_text, write_text
from .catalogue import gpu_type
from .money import Quote, ownership_of
from .offers import are_offers, offer_id, parse_offer
from .price_list import WRAPPER, collect, normalise, read_price_list, yaml_entries

HEADER = "# US dollars per GPU-hour. Edit, then run `rentbench report` again.\n"


def add_prices(path: Path, prices: Mapping[str, float], *, replace: bool = False) -> None:
    """List the offers that the file lacks. A price that it has is changed only if `replace` is set."""
    text, listed = (normalise(read_text(path)), read_price_list(path)) if path.exists() else (HEADER, {})
    prices = {parse_offer(offer): usd for offer, usd in prices.items()}
    changes = {offer: usd for offer, usd in prices.items() if offer not in listed or (replace and listed[offer] != usd)}
    if changes:
        write_text(path, _with_sources(with_prices(text, changes), changes))


def _with_sources(text: str, prices: Mapping[str, float]) -> str:
    """Add a comment on each built-in price. It names the figure, so that it stays true when the price is edited."""
    for offer, usd in prices.items():
        source = gpu_type(offer).source_of(usd)
        comment = f"# ${usd:g} for {offer} is {source}.\n"
        if source and comment not in text:
            text += comment
    return text


def with_prices(text: str, prices: Mapping[str, float]) -> str:
    """Return the text of a price list with these prices in it.

    Where an edit would lose something, such as terms of ownership or a comment inside braces, the list is written
    again below a commented copy of the old one.
    """
    written = {offer: _as_written(price) for offer, price in prices.items()}
    wanted = collect(yaml_entries(text)) | dict(prices)
    with suppress(YAMLError, ValueError):
        edited = _edited(text, written)
        if collect(yaml_entries(edited)) == wanted and all(comment in edited for comment in re.findall("#.*", text)):
            return edited
    kept = {entry.offer: entry.price or None for entry in yaml_entries(text) if parse_offer(entry.offer) not in prices}
    old = textwrap.indent(text.rstrip("\n"), "# ")
    return f"# This file before rentbench last changed a price:\n{old}\n\n{_dump(kept | written)}"


def _edited(text: str, prices: Mapping[str, object]) -> str:
    editor = YAML()
    editor.preserve_quotes = True
    document = editor.load(text)
    if document is None:  # only comments
        return text.removesuffix("\n") + "\n" + _dump(dict(prices))
    if WRAPPER in document and not document[WRAPPER]:
        document[WRAPPER] = {}
    table = document.get(WRAPPER, document)
    missing = dict(prices)
    for gpu, value in table.items():
        if isinstance(value, dict) and are_offers(value):
            places = [(value, name, offer_id(str(gpu), str(name))) for name in value]
        else:
            places = [(table, gpu, str(gpu))]
        for parent, key, spelling in places:
            offer = parse_offer(spelling)
            if offer in prices and not isinstance(parent[key], dict):  # terms of ownership are never overwritten
                parent[key] = prices[offer]
            missing.pop(offer, None)
    table.update(missing)
    return _dump(document)


def _dump(document: Any) -> str:
    editor, stream = YAML(), io.StringIO()
    editor.width = 1000
    editor.dump(document, stream)
    return stream.getvalue()


def _as_written(price: float) -> float | dict[str, float]:
    if terms := ownership_of(price):
        return {key: value for key, value in terms._asdict().items() if value is not None}
    return float(price) if isinstance(price, Quote) else price
