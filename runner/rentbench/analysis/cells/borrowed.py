"""Cells for the offers that have no runs of their own."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...plugins.plugin_utils.config.money import is_reserved, ownership_of
from ...plugins.plugin_utils.config.offers import gpu_of, instance_sizes
from ...plugins.plugin_utils.grouping import group
from ..pricing.in_force import Prices
from ..pricing.tariffs import Tariff, own_machines
from .cell import Cell
from .grouping import question

MOST_SHOWN = 5  # of the offers that borrow the same runs on the same terms


def borrowed_cells(cells: Sequence[Cell], prices: Prices) -> Iterator[Cell]:
    """Yield a cell for each offer that has no runs.

    It borrows the runs of its type that name no offer, or else those of the slowest offer that has runs. An instance
    that is larger than the measured machine does so only where that machine is not sold in its own size.
    """
    table, offers = prices.usd_per_gpu_hour, group(prices.unmeasured, gpu_of)
    usable = [cell for cell in cells if cell.best and not (cell.record.foreign_prefill or cell.is_set_aside)]
    for members in group(usable, _all_but_the_offer).values():
        lender = min(members, key=lambda cell: (bool(cell.record.offer), cell.best.output_tok_s if cell.best else 0))
        holding = [offer for offer in offers.get(lender.record.gpu, ()) if _holds(offer, table, lender)]
        tariffs = [Tariff.of(lender.record, table, offer) for offer in holding]
        exact = [tariff for tariff in tariffs if not tariff.idle]
        is_sold = exact or (lender.offer in table and not lender.tariff.idle)
        for tariff in exact if is_sold else tariffs:
            price = table[tariff.offers[0]]
            yield replace(
                lender, tariff=tariff, owned=bool(ownership_of(price)), reserved=is_reserved(price), lender=lender
            )


def _all_but_the_offer(cell: Cell) -> Hashable:
    record, prefill = cell.record, cell.record.prefill
    machines = record.gpu, record.gpus, record.layout.nodes, prefill and (prefill.gpus, prefill.tp, prefill.own_machine)
    return question(cell.runs[-1]), machines, cell.product, cell.particulars


def _holds(offer: str, prices: Mapping[str, float], cell: Cell) -> bool:
    sizes = instance_sizes(offer, prices.get(offer))
    return not sizes or max(sizes) >= max(own_machines(cell.record))


def exceeds_instances(cell: Cell, prices: Mapping[str, float]) -> bool:
    """Return whether a measured machine has more GPUs than any instance that is sold at its price."""
    return not _holds(cell.offer, prices, cell)


def contenders(cells: Sequence[Cell], prices: Mapping[str, float]) -> list[Cell]:
    """Return the cells without the dearer offers for the same runs on the same terms, which cannot win."""
    borrowed = group((cell for cell in cells if cell.lender), lambda cell: (cell.lender, cell.terms))
    by_price = (sorted(alike, key=lambda cell: cell.tariff.price(prices) or 0) for alike in borrowed.values())
    dearer = {cell for alike in by_price for cell in alike[MOST_SHOWN:]}
    return [cell for cell in cells if cell not in dearer]
