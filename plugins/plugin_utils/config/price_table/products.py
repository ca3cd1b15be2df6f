"""The GPU product that a row is for. Its memory and its form tell apart products that share a name."""

import re
from collections.abc import Sequence
from functools import cache

from ...errors import InputError
from ..catalogue import gpu_id, gpu_types, lineage
from ..offers import gpu_of, name_of, offer_id
from . import phrases
from .columns import Column
from .row import Row

_FORM = re.compile(r"(?<![a-z])(sxm|hgx|pci.?e|nvl)(?:(?<=sxm)[2-6])?(?![a-z\d])")
_GIGABYTES = re.compile(r"(?<![a-z\d])(\d{2,3}) ?gi?b?(?: hbm\w*)?(?![a-z\d])")
_MOST_GB = 3000  # of one machine's GPUs, so a larger number is in MiB
_TOLERANCE = 0.1  # a B200 is sold as 180 GB and as 192 GB


def gpus_of(rows: Sequence[Row]) -> list[str]:
    """Return each row's GPU type.

    Memory is for one GPU or for all of a row's, whichever makes more of the rows known products.
    """
    column = _memory_column(rows[0]) if rows else None
    each, total = ([_product_in(row, column, is_total=is_total) for row in rows] for is_total in (False, True))
    heading = phrases.words(column.heading) if column else ""
    if not column or re.search(r"per (gpu|accelerator|card)|each", heading):
        return each
    if re.search(r"total|per (instance|machine|node)", heading):
        return total
    pairs = [pair for pair in zip(each, total, strict=True) if pair[0] != pair[1]]
    known_each, known_total = (sum(_has_known_memory(pair[side]) for pair in pairs) for side in (0, 1))
    if known_each and known_each == known_total:
        raise InputError(
            f"the column {column.heading!r} could be the memory of one GPU or of all of a row's. "
            f"Name it '{column.heading} per GPU' or 'total {column.heading}'."
        )
    return total if known_total > known_each else each


def _has_known_memory(gpu: str) -> bool:
    return gpu in gpu_types() and bool(gpu_types()[gpu].memory_mib)


def _memory_column(row: Row) -> Column | None:
    """Return the column of the GPUs' memory. A plain `Memory` beside a count of CPUs is the host's."""
    columns = [column for column, _ in row.cells("gpu memory") + row.cells("some memory")]
    if row.cells("cpus"):
        columns = [one for one in columns if one.meaning == "gpu memory" or "gpu" in one.heading.lower()]
    columns += [one for one, _ in row.cells("label", "") if one.heading.lower() in ("variant", "size")]
    return next(iter(columns), None)


def _product_in(row: Row, memory: Column | None, *, is_total: bool) -> str:
    gigabytes = _gigabytes(row.fields[memory.position], (row.count or 1) if is_total else 1) if memory else 0
    named = [value.lower() for _, value in row.cells("label", "instance", "sku")]
    alone = [value.lower() for _, value in row.cells("") if _FORM.fullmatch(value.lower())]
    is_sure = bool(memory and memory.meaning == "gpu memory")
    product = _product(gpu_of(row.gpu_name), gigabytes, _form(" ".join(named + alone)), is_sure=is_sure)
    return offer_id(product, name_of(row.gpu_name))


def _gigabytes(written: str, gpus: float) -> int:
    """Return one GPU's share of `80`, `640 GB`, `8 x 80GB`, `81,920 MiB` or SkyPilot's `GpuInfo`, or else 0."""
    plain = re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", written.lower())
    if each := re.search(r"\d ?[x×] ?(\d+)", plain):
        return int(each[1])
    found = re.search(r"(?:^|sizeinmib\W+)(\d+(?:\.\d+)?)", plain)
    size = float(found[1]) if found else 0
    return round((size / 1024 if size > _MOST_GB else size) / gpus)


def _form(text: str) -> str:
    found = _FORM.search(text)
    return {"s": "sxm", "h": "sxm", "p": "pcie", "n": "nvl"}[found[1][0]] if found else ""


@cache
def _product(name: str, gigabytes: int, form: str, *, is_sure: bool) -> str:
    """Return the catalogue's product with this memory and form, or else a type of its own.

    What the name says comes first. Memory that may be the host's counts only where a product has that much.
    """
    name = name.lower()
    sized, named_form = _GIGABYTES.search(name), _form(name)
    if gpu_id(name) in gpu_types() and (sized or not (gigabytes or form)) and (named_form or not form):
        return gpu_id(name)
    family = gpu_id(name) if gpu_id(name) in gpu_types() else gpu_id(_GIGABYTES.sub("", _FORM.sub("", name)))
    members = [gpu for gpu in gpu_types() if family in lineage(gpu) and _has_known_memory(gpu)]
    gigabytes, form = int(sized[1]) if sized else gigabytes, named_form or form
    with_memory = [gpu for gpu in members if abs(gigabytes * 1024 / _mib(gpu) - 1) <= _TOLERANCE]
    if gigabytes and members and not with_memory and (sized or is_sure):
        return gpu_id(name if sized else f"{name} {gigabytes}gb")
    fitting = [gpu for gpu in with_memory or members if not form or form in _forms(gpu)]
    if fitting and (with_memory or _has_known_memory(family)):
        return min(fitting, key=lambda gpu: (not gpu.endswith(form), len(lineage(gpu))))
    return gpu_id(f"{name} {form}" if members and form != "sxm" and not named_form else name)


def _mib(gpu: str) -> int:
    return gpu_types()[gpu].memory_mib or 0


def _forms(gpu: str) -> tuple[str, ...]:
    if gpu.endswith("nvl"):
        return "nvl", "pcie"
    return ("sxm",) if gpu_types()[gpu].nvlink else ("pcie",)
