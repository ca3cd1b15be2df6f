"""Fill the sentences of sentences.yml, which explains its rules. The page's sentences.js does the same."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from ...plugins.plugin_utils.config.yaml_text import QuickLoader
from .amounts import NO_FIGURE, amount, capital, fixed, listing, money, styled, unit_price, wait

Figures = Mapping[str, Any]
Rule = dict[str, Any]

FORMS: dict[str, Callable[[Any], str]] = {
    "amount": amount,
    "capital": capital,
    "count": lambda count: fixed(count, 0),
    "fine_share": lambda share: f"{fixed(share * 100, 1)}%",
    "money": money,
    "ratio": lambda ratio: styled(ratio, "ratio"),
    "s": lambda count: "" if count == 1 else "s",
    "share": lambda share: styled(share, "share"),
    "unit_price": unit_price,
    "usd": lambda usd: styled(usd, "usd"),
    "wait": wait,
}
_BLANK = re.compile(r"\{([\w.]+):?(\w*)\}")


@cache
def rules() -> dict[str, dict[str, list[Rule]]]:
    return dict(yaml.load(files(__package__).joinpath("sentences.yml").read_bytes(), QuickLoader))


def say(part: str, figures: Figures, *, brief: bool = False) -> list[str]:
    """Return a part's sentences, or only those that the terminal shows."""
    return [text for rule in rules()["parts"][part] if rule.get("brief") or not brief for text in _texts(rule, figures)]


def phrase(name: str, figures: Figures) -> str:
    return next((text for rule in rules()["phrases"][name] for text in _texts(rule, figures)), "")


def _texts(rule: Rule, figures: Figures) -> Iterator[str]:
    conditions = rule["if"].split(", ") if "if" in rule else []
    for item in figures[rule["each"]] if "each" in rule else [{}]:
        scope = {**figures, **item}
        if all(bool(_find(one.removeprefix("not "), scope)) != one.startswith("not ") for one in conditions):
            yield _filled(rule["say"], scope)


def _filled(text: str, scope: Figures) -> str:
    return _BLANK.sub(lambda blank: _written(_find(blank[1], scope), blank[2], scope), text)


def _find(path: str, scope: Figures) -> Any:
    value: Any = scope
    for name in filter(None, path.split(".")):
        value = value.get(name) if value else None
    return value


def _written(value: Any, form: str, scope: Figures) -> str:
    if value is None:
        return NO_FIGURE
    if isinstance(value, list):
        return listing(_written(item, form, scope) for item in value)
    if form in FORMS:
        return FORMS[form](value)
    return phrase(form, {**scope, **value}) if form else str(value)
