"""Cells for the offers that have no runs of their own, and the sizes in which offers are sold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..analysis.pricing.in_force import Prices
from ..plugins.plugin_utils.config.money import Quote, ownership_of
from ..plugins.plugin_utils.config.offers import gpu_of
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.record import Record
from .cells import Cell, question
from .points import Point


def borrowed_cells(cells: Sequence[Cell], prices: Prices) -> Iterator[Cell]:
    """Each borrows from the runs of its type that name no offer, or else from the slowest offer that has runs."""
    usable = (cell for cell in cells if cell.best and not cell.record.foreign_prefill)
    alike = group(usable, lambda c: (question(c.runs[0]), *_machines(c.record), c.product, c.particulars))
    for members in alike.values():
        lender = min(members, key=lambda cell: (bool(cell.record.offer), cell.best.output_tok_s if cell.best else 0))
        for offer in (offer for offer in prices.unmeasured if gpu_of(offer) == lender.record.gpu):
            price = prices.usd_per_gpu_hour[offer]
            if _other_sizes(price, lender):
                continue
            points = [Point(point.runs, offer) for point in lender.points]
            yield replace(lender, points=points, offer=offer, owned=bool(ownership_of(price)), lender=lender)


def _machines(record: Record) -> tuple[object, ...]:
    prefill = record.prefill
    return record.gpu, record.gpus, record.layout.nodes, prefill and (prefill.gpus, prefill.tp, prefill.own_machine)


def unsold_sizes(cells: Sequence[Cell], prices: Mapping[str, float]) -> Iterator[str]:
    """A remark for each measured machine that is priced as a share of a listed instance."""
    for cell in cells:
        if cell.best and (sizes := _other_sizes(prices.get(cell.offer), cell)):
            yield (
                f"{cell.label} is not in the price list, whose instances have {' or '.join(map(str, sizes))} GPUs."
                " It is priced by the GPU, so you may have to rent more than is shown."
            )


def _other_sizes(price: float | None, cell: Cell) -> list[int]:
    """The instances that are sold at a price, if none has as many GPUs as one of the cell's machines."""
    record, prefill = cell.record, cell.record.prefill
    apart = prefill.gpus if prefill and prefill.own_machine and not record.foreign_prefill else 0
    needed = {(record.gpus - apart) // record.layout.nodes, apart} - {0}
    return sorted(price.sizes) if isinstance(price, Quote) and not needed.issubset(price.sizes) else []
