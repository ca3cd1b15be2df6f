"""Match the entries of a price list to the GPUs that were measured."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...plugins.plugin_utils.config.catalogue import gpu_id, gpu_type, lineage
from ...plugins.plugin_utils.config.money import Quote
from ...plugins.plugin_utils.config.offers import gpu_of, name_of, offer_id, terms_of
from ...plugins.plugin_utils.config.price_list import PriceList
from ...plugins.plugin_utils.records.record import Setup


def products_measured(setups: Iterable[Setup]) -> dict[str, set[str]]:
    """Return, for each GPU type, the products of it that its runs were made on."""
    found: dict[str, set[str]] = defaultdict(set)
    for gpu, gpu_name in dict.fromkeys((setup.gpu, setup.gpu_name) for setup in setups):
        card = gpu_id(gpu_name or gpu)
        if gpu_id(gpu) in lineage(card):
            found[gpu_id(gpu)].add(card)
    return found


def listed_products(prices: PriceList, cards: Mapping[str, set[str]]) -> dict[str, str]:
    """Return the product whose prices a group takes, where that is not the group itself.

    It is the card that was measured. A family such as `a100` that the list does not name takes the nearest product that
    it does, or the list's only one if the card is not known.
    """
    products, named = {}, set(map(gpu_of, prices))
    for gpu, (card, *others) in cards.items():
        nearest = [one for one in lineage(card) if one in named]
        members = [one for one in named if card == gpu and gpu in lineage(one)]
        stand_ins = [] if gpu_type(gpu).memory_mib or gpu in named else nearest[:1] or members
        product = stand_ins[0] if len(stand_ins) == 1 else card
        if not others and product != gpu:
            products[gpu] = product
    return products


def by_seller(prices: PriceList, measured: Collection[str]) -> PriceList:
    """Turn a type's price from a named seller into that seller's offer, unless runs that name no offer need it."""
    sellers = {key: offer_id(key, price.seller) for key, price in prices.items() if price and not name_of(key)}
    moved = {key: offer for key, offer in sellers.items() if offer in measured or key not in measured}
    return {moved.get(key, key): price for key, price in prices.items()}


def _on_demand(prices: PriceList, gpu: str) -> dict[str, Quote]:
    """Return a type's named offers that are neither spot, reserved nor owned."""
    named = ((key, price) for key, price in prices.items() if gpu_of(key) == gpu and name_of(key))
    return {key: price for key, price in named if price and not price.ownership and terms_of(key) == "on-demand"}


def with_only_offers(prices: PriceList, unnamed: Sequence[Setup], measured: Collection[str]) -> PriceList:
    """Price the runs that name no offer, where a table has just one way to rent their machines."""
    prices = dict(prices)
    for gpu in {gpu_id(setup.gpu) for setup in unnamed} - {key for key, price in prices.items() if price}:
        counts = {setup.gpus for setup in unnamed if gpu_id(setup.gpu) == gpu}
        fitting = [(key, one) for key, one in _on_demand(prices, gpu).items() if counts <= (one.sizes or counts)]
        if len(fitting) == 1:
            key, price = fitting[0]
            prices[gpu] = price
            if price.sizes and key not in measured:  # it was named only to tell it from other instances
                del prices[key]
    return prices


def without_built_in(prices: PriceList, from_file: PriceList) -> PriceList:
    """Drop the catalogue's price of a type that the user lists offers for. It is nobody's offer, so it must not win."""
    return {
        key: price
        for key, price in prices.items()
        if name_of(key) or price != gpu_type(key).price or not _on_demand(from_file, key)
    }


def of_other_products(prices: PriceList, products: Mapping[str, str], measured: Collection[str]) -> list[str]:
    """Return the listed offers that are for another form of the GPU than was measured.

    In a provider's list, `h100` is the SXM form, whose offers cannot borrow the runs of a PCIe card.
    """
    named = set(map(gpu_of, prices))
    other = {gpu for gpu, card in products.items() if gpu_type(gpu).memory_mib or card in named}
    return [key for key in prices if gpu_of(key) in other and name_of(key) and key not in measured]


def by_product(prices: PriceList, products: Mapping[str, str]) -> PriceList:
    """Put a product's own prices in place of those of the family which its runs are stored under."""
    kept = dict(prices)
    for gpu, card in products.items():
        kept |= {offer_id(gpu, name_of(key)): usd for key, usd in prices.items() if usd and gpu_of(key) == card}
    return kept
