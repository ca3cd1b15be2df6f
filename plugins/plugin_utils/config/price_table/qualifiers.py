"""What a row's other cells say about its prices: the terms, the period, and whether they are the whole price."""

import re
from typing import NamedTuple

from ..offers import offer_name
from . import phrases
from .columns import NO, YES, Column
from .phrases import ON_DEMAND, Phrase
from .row import Row

_PART_OF_A_PRICE = re.compile(
    r"(gpu|accelerator) only|(without|excl\w*|no) (host|vm)|(host|vm) not included|(all|partial|full) up ?front"
)


class Qualifiers(NamedTuple):
    terms: frozenset[str]
    length: str
    unknown_terms: str  # which go into the offer's name as they are written
    units: list[tuple[Column, Phrase]]  # which state the period, or what is priced
    hints: list[tuple[Column, Phrase]]  # which may do so, as `Billing` does
    labels: tuple[str, ...]  # which go into the offer's name only where they tell two prices apart


def of(row: Row) -> Qualifiers:
    _check_is_whole_price(row)
    stated = [(column, _read_terms(column, value)) for column, value in row.filled("terms")]
    units = [(column, _read_unit(row, column, value)) for column, value in row.filled("unit")]
    others = [(column, phrases.read(value)) for column, value in row.filled("label", "stock", "") if _is_plain(value)]
    named = [phrases.read(value) for _, value in row.filled("label", "instance", "sku")]
    said = [phrase for _, phrase in stated + units + others]
    _check_currency(row, stated + units + others)
    terms = frozenset().union(*(phrase.terms for phrase in said + named))
    terms |= _flagged(row, terms)
    if not terms:
        _check_remarks(row)
    lengths = [phrase.length for one, phrase in stated + others if one.meaning in ("terms", "label") or phrase.terms]
    return Qualifiers(
        terms=terms,
        length=next(filter(None, lengths), ""),
        unknown_terms=" ".join(offer_name(row.fields[one.position]) for one, said in stated if _is_unknown(said)),
        units=units,
        hints=stated + others,
        labels=tuple(_label(column, value) for column, value in row.cells("sku", "label", "terms", "gpu memory")),
    )


def _is_plain(value: str) -> bool:
    """Return whether a cell can only be about the price, as `per GPU` is, and `GPU` or `H` is not."""
    said = phrases.read(value)
    is_a_rate = said.period and len(value) > 2
    is_a_scope = said.scope and "per" in phrases.words(value)
    return not said.rest and bool(said.terms or said.length or said.currency or is_a_rate or is_a_scope)


def _is_unknown(said: Phrase) -> bool:
    return bool(said.rest) and not (said.terms or said.length or said.period)


def _label(column: Column, value: str) -> str:
    if column.meaning == "gpu memory":
        return re.sub(r"^(\d+)(\.0)?$", r"\1gb", offer_name(value))
    is_said = _is_plain(value) or (column.meaning == "terms" and _is_unknown(_read_terms(column, value)))
    return "" if is_said else offer_name(value)


def _read_terms(column: Column, value: str) -> Phrase:
    """Read a cell of terms, with what it leaves to a heading such as `Commitment` or `Term (months)`."""
    if period := re.fullmatch(r"([1-9]\d*)(?:\.0)?", value) and phrases.read(column.heading).period:
        return phrases.read(f"{float(value):g} {period}")
    return phrases.read(column.heading if value.lower() in YES else value)


def _read_unit(row: Row, column: Column, value: str) -> Phrase:
    said = phrases.read("per " + re.sub(r"^1\b", "", value))
    if said.rest or said.length:
        raise row.error(
            f"{value!r} in the column {column.heading!r} is not a known unit. Convert the price to one second, minute,"
            " hour, day, week, month or year, and write that word there."
        )
    return said


def _flagged(row: Row, terms: frozenset[str]) -> frozenset[str]:
    """Return the terms that are marked in columns of true and false."""
    marked: frozenset[str] = frozenset()
    for column, value in row.filled("flag"):
        if value.lower() in YES:
            marked |= phrases.read(column.heading).terms
        elif value.lower() not in NO and (said := phrases.read(value).terms):
            marked |= said
        elif value.lower() not in NO:
            raise row.error(f"{value!r} in the column {column.heading!r} is not understood. Write true or false.")
    for column, value in row.filled("flag"):
        if value.lower() in NO and ON_DEMAND in phrases.read(column.heading).terms and not marked | terms:
            raise row.error(
                f"the column {column.heading!r} says that this price is not on demand. Add a column terms, and write"
                " spot or reserved there."
            )
    return marked


def _check_currency(row: Row, said: list[tuple[Column, Phrase]]) -> None:
    foreign = [column for column, phrase in said if phrase.currency]
    foreign += [one for one, value in row.filled("currency") if not phrases.read(value).is_in_dollars]
    if foreign:
        raise row.error(
            f"the currency is {row.fields[foreign[0].position]!r}. Convert the prices to US dollars, and write USD in"
            f" place of that currency in the column {foreign[0].heading!r}."
        )


def _check_is_whole_price(row: Row) -> None:
    for column, value in row.filled("with host", "without host", "host price", "fee", "terms", "label", "unit", ""):
        is_partial = {
            "with host": value.lower() in NO,
            "without host": value.lower() in YES,
            "host price": re.search("[1-9]", value),
            "fee": re.search("[1-9]", value),
        }.get(column.meaning, _PART_OF_A_PRICE.search(phrases.words(value)))
        if is_partial:
            raise row.error(
                f"{value!r} in the column {column.heading!r} says that the price leaves out the host or a fee. Add"
                " that cost to the price, for the same period and GPUs, and empty this cell. Or remove the row."
            )


def _check_remarks(row: Row) -> None:
    """Refuse free text that speaks of other terms, where no column states them."""
    if row.cells("terms", "flag") or any(phrases.read(column.heading).terms for column, _ in row.cells("price")):
        return
    for column, value in row.filled(""):
        if phrases.read(value).terms & {"spot", "reserved"}:
            raise row.error(
                f"{value!r} in the column {column.heading!r} may mean that this price is not on demand. Add a column"
                " terms, and write on demand, spot or reserved there."
            )
