"""Add prices to a results folder's prices.yml, and keep everything that the user wrote there."""

import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import yaml

from ..errors import InputError
from ..files import read_text, write_text
from . import yaml_text
from .money import Quote, ownership_of
from .offers import parse_offer
from .price_list import WRAPPER, collect, normalise, read_price_list, yaml_entries

HEADER = "# US dollars per GPU-hour. Edit, then run `rentbench report` again.\n"


def add_prices(path: Path, prices: Mapping[str, float], *, replace: bool = False) -> None:
    """List the offers that the file lacks. A price that it has is changed only if `replace` is set."""
    text, listed = (normalise(read_text(path)), read_price_list(path)) if path.exists() else (HEADER, {})
    prices = {parse_offer(gpu): usd for gpu, usd in prices.items()}
    if changes := {gpu: usd for gpu, usd in prices.items() if gpu not in listed or (replace and listed[gpu] != usd)}:
        write_text(path, with_prices(text, changes))


def with_prices(text: str, prices: Mapping[str, float]) -> str:
    """Edit the text in place, and check the edit by reading it back.

    Some forms cannot be edited in place, such as a price that an alias shares. Then the list is written again, below
    the old text as a comment.
    """
    listed = collect(yaml_entries(text))
    new = {gpu: usd for gpu, usd in prices.items() if gpu not in listed}
    heads_offers = any(re.search(rf"(?m)^[^#\n]*(?<![\w@]){re.escape(gpu)} *:", text) for gpu in new)
    with suppress(InputError):
        edited = _insert(_replace(text if text.endswith("\n") else f"{text}\n", prices), new)
        if collect(yaml_entries(edited)) == listed | dict(prices) and not heads_offers:
            return edited
    kept = {entry.offer: entry.price or None for entry in yaml_entries(text) if parse_offer(entry.offer) not in prices}
    old = textwrap.indent(text.rstrip("\n"), "# ")
    return f"# This file before rentbench last changed a price:\n{old}\n\n{_dump(kept | dict(prices))}"


def _dump(prices: Mapping[str, object], *, flow: bool = False) -> str:
    plain = {key: _as_written(price) if isinstance(price, float) else price for key, price in prices.items()}
    text = yaml.safe_dump(plain, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=1000)
    return text.strip() if flow else text


def _as_written(price: float) -> float | dict[str, float]:
    if terms := ownership_of(price):
        return {key: value for key, value in terms._asdict().items() if value is not None}
    return float(price) if isinstance(price, Quote) else price


def _replace(text: str, prices: Mapping[str, float]) -> str:
    """Terms of ownership are not overwritten, because the user could not get them back from a price."""
    for entry in reversed(list(yaml_entries(text))):
        if (price := prices.get(parse_offer(entry.offer))) and isinstance(entry.price, str):
            written = _as_written(price)
            new = _dump(written, flow=True) if isinstance(written, dict) else written
            before, after = text[: entry.span[0]], text[entry.span[1] :]
            text = f"{before}{' ' if before.endswith(':') else ''}{new}{after}"
    return text


def _insert(text: str, prices: Mapping[str, float]) -> str:
    if not prices:
        return text
    root = target = yaml_text.compose(text)
    indent = ""
    if isinstance(root, yaml.MappingNode) and [key.value for key, _ in root.value] == [WRAPPER]:
        target = root.value[0][1]
        indent = " " * (root.start_mark.column + 2)

    if isinstance(target, yaml.MappingNode) and target.flow_style:
        brace = text.index("{", target.start_mark.index) + 1
        return text[:brace] + _dump(prices, flow=True)[1:-1] + (", " if target.value else "") + text[brace:]
    if isinstance(target, yaml.MappingNode):
        indent = " " * target.start_mark.column
    elif target:  # an empty value, which may be written as `null` or `~`
        text = text[: target.start_mark.index] + text[target.end_mark.index :]
    marker = re.search(r"^\.\.\.\s", text, re.MULTILINE)  # YAML's optional end of the document
    end = marker.start() if marker else len(text)
    return text[:end] + textwrap.indent(_dump(prices), indent) + text[end:]
