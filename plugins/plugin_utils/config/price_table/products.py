"""The GPU product that a row is for. Its memory and its form tell apart products that share a name."""

import re
from collections.abc import Sequence
from functools import cache

from ...errors import InputError
from ..catalogue import gpu_id, gpu_type, gpu_types, lineage
from ..offers import gpu_of, name_of, offer_id
from . import phrases
from .row import Cell, Row

_FORM = re.compile(r"(?<![a-z])(sxm|hgx|pci.?e|nvl)(?:(?<=sxm)[2-6])?(?![a-z\d])")
_FORMS = {"s": "sxm", "h": "sxm", "p": "pcie", "n": "nvl"}  # by their first letter
_GIGABYTES = re.compile(r"(?<![a-z\d])(\d{2,3}) ?gi?b?(?: hbm\w*)?(?![a-z\d])")
_MOST_GB = 3000  # of one machine's GPUs, so a larger number is in MiB


def gpus_of(rows: Sequence[Row]) -> list[str]:
    """Return each row's GPU type. Memory is for one GPU or for all of a row's, whichever names more known products."""
    each = [_product_in(row, 1) for row in rows]
    total = [_product_in(row, row.gpus or 1) for row in rows]
    differing = [at for at in range(len(rows)) if each[at] != total[at]]
    if not differing:
        return each
    heading = _memory(rows[differing[0]]).heading
    if re.search(r"per (gpu|accelerator|card)|each", phrases.words(heading)):
        return each
    if re.search(r"total|per (instance|machine|node)", phrases.words(heading)):
        return total
    known_each = sum(bool(_gigabytes_of(each[at])) for at in differing)
    known_total = sum(bool(_gigabytes_of(total[at])) for at in differing)
    if known_each and known_each == known_total:
        raise InputError(
            f"the column {heading!r} could be the memory of one GPU or of all of a row's. "
            f"Name it '{heading} per GPU' or 'total {heading}'."
        )
    return total if known_total > known_each else each


def _memory(row: Row) -> Cell:
    """Return the cell with the GPUs' memory, or an empty one. A plain `Memory` beside CPUs is the host's."""
    cells = row.filled("gpu memory")
    cells += [cell for cell in row.filled("some memory") if "gpu" in cell.heading.lower() or not row.cells("cpus")]
    cells += [cell for cell in row.filled("label") if _GIGABYTES.match(cell.value.lower())]
    return next(iter(cells), Cell("", "", ""))


def _product_in(row: Row, sharing: int) -> str:
    """Return a row's type, if its memory is shared by this many GPUs."""
    memory = _memory(row)
    named = [cell.value.lower() for cell in row.cells("label", "instance", "sku")]
    named += [cell.value.lower() for cell in row.cells("remark") if _FORM.fullmatch(cell.value.lower())]
    is_sure = memory.meaning == "gpu memory" or "gpu" in memory.heading.lower()
    product = _product(gpu_of(row.gpu_name).lower(), _gigabytes(memory.value, sharing), _form(" ".join(named)), is_sure)
    return offer_id(product, name_of(row.gpu_name))


def _gigabytes(written: str, gpus: int) -> int:
    """Return one GPU's share of `80`, `640 GB`, `8 x 80GB`, `81,920 MiB` or SkyPilot's `GpuInfo`, or else 0."""
    plain = re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", written.lower())
    if each := re.search(r"\d ?[x×] ?(\d{1,3})\s*(g|$)", plain):
        return int(each[1])
    found = re.search(r"(?:^|sizeinmib\W+)(\d{1,9}(?:\.\d+)?)", plain)
    size = float(found[1]) if found else 0
    return round((size / 1024 if size > _MOST_GB else size) / gpus)


def _form(text: str) -> str:
    found = _FORM.search(text)
    return _FORMS[found[1][0]] if found else ""


@cache
def _product(name: str, gigabytes: int, form: str, is_sure: bool) -> str:
    """Return the catalogue's product with this memory and form, or else a type of its own.

    What the name says comes first. Memory that may be the host's counts only where a product has exactly that much.
    """
    is_known = gpu_id(name) in gpu_types()
    family = gpu_id(name if is_known else _GIGABYTES.sub("", _FORM.sub("", name)))
    members = [gpu for gpu in gpu_types() if family in lineage(gpu) and _gigabytes_of(gpu)]
    if sized := _GIGABYTES.search(name):
        gigabytes, is_sure = int(sized[1]), True
    if is_known and _form(name) and _gigabytes_of(family):
        members, form = [family], ""
    elif not is_known:
        form = _form(name) or form
    tolerance = 0.1 if is_sure else 0.01  # a B200 is sold as 180 GB and as 192 GB
    with_memory = [gpu for gpu in members if abs(gigabytes / _gigabytes_of(gpu) - 1) <= tolerance]
    if gigabytes and is_sure and members and not with_memory:
        return gpu_id(name if sized else f"{name} {gigabytes}gb")
    fitting = [gpu for gpu in with_memory or members if not form or form in _forms_of(gpu)]
    if fitting and (with_memory or _gigabytes_of(family)):
        return min(fitting, key=lambda gpu: (not gpu.endswith(form), len(lineage(gpu))))
    return gpu_id(f"{name} {form}" if members and form != "sxm" and not _form(name) else name)


def _gigabytes_of(gpu: str) -> float:
    return (gpu_type(gpu).memory_mib or 0) / 1024


def _forms_of(gpu: str) -> tuple[str, ...]:
    if gpu.endswith("nvl"):
        return "nvl", "pcie"
    return ("sxm",) if gpu_type(gpu).nvlink else ("pcie",)
