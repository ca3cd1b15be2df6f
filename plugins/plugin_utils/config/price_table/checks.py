"""Refuse a row whose cells say that its price is not what it would be read as."""

import re
from collections.abc import Sequence

from ...errors import InputError
from . import phrases
from .row import NO, YES, Cell, Row

_PART_OF_A_PRICE = re.compile(
    r"(gpu|accelerator) only|(without|excl\w*|no) (host|vm)|(host|vm) not included|(all|partial|full) up ?front"
)
_SCOPE_IN_TEXT = re.compile(r"(per |\$ ?/ ?)(\d+.?)?(gpu|instance|machine|node|server)")
_NO_PRICE_GIVEN = re.compile(r"contact|request|quote")


class DoubtfulPriceError(InputError):
    """A row cannot be used, though the rest of its list can."""


def without_host(rows: Sequence[Row]) -> set[Row]:
    """Return the rows that price only GPUs, as Google Cloud's do. A list that just names few instances has none."""
    with_gpus = [row for row in rows if row.gpu_name]
    unnamed = {row for row in with_gpus if row.cells("instance") and not row.first("instance")}
    lists_hosts = any(row.first("instance") and not row.gpu_name for row in rows)
    has_no_cpus = all(row.cells("cpus") and not row.first("cpus") for row in unnamed)
    return unnamed if lists_hosts or has_no_cpus or len(unnamed) == len(with_gpus) else set()


def check_cells(row: Row, *, has_host: bool) -> None:
    """Raise an error that names the first cell which puts a row's prices in doubt."""
    _check_currency(row)
    if not has_host:
        raise DoubtfulPriceError(
            f"{row.place}: {row.gpu_name} has no {row.cells('instance')[0].heading}, so its prices leave out the host."
            " In each row for this GPU, write the host's name there, and add the host's price to each price that does"
            " not include it. Remove the rows that you do not need."
        )
    for cell in [*row.qualifiers, *row.filled("with host", "without host", "extra cost")]:
        if doubt := _doubt(cell, row):
            raise DoubtfulPriceError(f"{row.place}: {cell} {doubt}")


def _check_currency(row: Row) -> None:
    headings = [cell.heading for cell in row.cells("price")]
    for heading in headings:
        if phrases.read(heading).currency:
            raise InputError(
                f"the column {heading!r} may not be in US dollars. Convert its prices, and write USD in place of the"
                " currency in its heading. Or remove it, if another column has its prices in dollars."
            )
    says_dollars = all("usd" in phrases.words(heading) for heading in headings)
    for cell in [*row.filled("currency"), *row.qualifiers]:
        said = phrases.read(cell.value)
        if cell.meaning == "currency":
            is_foreign = bool(said.currency or said.rest)
        elif cell.meaning == "title":
            is_foreign = bool(said.currency) and not says_dollars
        else:
            is_foreign = bool(said.currency) and (cell.meaning in ("unit", "terms") or not said.rest)
        if is_foreign:
            raise InputError(
                f"{row.place}: the currency is {cell}. Convert the prices to US dollars, and write USD in place of that"
                " currency."
            )


def _doubt(cell: Cell, row: Row) -> str:
    """Return what is wrong with a cell and what to do about it, or nothing."""
    value, said = cell.value.lower(), phrases.read(cell.value)
    if _leaves_out_a_cost(cell):
        return (
            "says that the price leaves out the host or a fee. Add that cost to the price, for the same period and"
            " GPUs, and empty this cell. Or remove the row."
        )
    if cell.meaning == "unit" and (cell.said.rest or cell.said.length):
        return (
            "is not a known unit. Convert the price to one second, minute, hour, day, week, month or year, and write"
            " that word there. If the column is not about the price, remove it."
        )
    is_understood = value in (*YES, *NO) or said.terms or said.length or _NO_PRICE_GIVEN.search(value)
    if cell.meaning == "flag" and not is_understood:
        return "is not understood. Write true or false."
    elsewhere = [*row.price_headings, *(other for one, other in row.qualifiers.items() if one != cell)]
    has_terms = any(one.terms - {"community"} or one.length for one in elsewhere)
    has_flag = cell.meaning != "flag" and row.filled("flag")
    if _hints_at_terms(cell) and not (has_terms or has_flag):
        return "may mean that the price is not on demand. Add a column terms, and write on demand, spot or reserved."
    usual_scope = "instance" if row.cells("instance") else "gpu"
    names_a_scope = _SCOPE_IN_TEXT.search(value) or (cell.meaning == "title" and said.gpus)
    if names_a_scope and said.scope != usual_scope and not any(one.scope for one in (cell.said, *elsewhere)):
        return "may say what is priced. Add 'per GPU' or 'per instance' to the heading of each price."
    return ""


def _hints_at_terms(cell: Cell) -> bool:
    """Return whether a cell suggests other terms than on demand, without stating them."""
    said = phrases.read(cell.value)
    if cell.meaning == "flag" and cell.value.lower() in NO:
        return "on demand" in phrases.read(cell.heading).terms
    if cell.meaning == "title" and said.length:
        return True
    return bool((said.terms & {"spot", "reserved"}) - cell.said.terms)


def _leaves_out_a_cost(cell: Cell) -> bool:
    if cell.meaning == "with host":
        return cell.value.lower() in NO
    if cell.meaning == "without host":
        return cell.value.lower() in YES
    if cell.meaning == "extra cost":
        return bool(re.search("[1-9]", cell.value))
    return bool(_PART_OF_A_PRICE.search(phrases.words(cell.value)))
