"""Choose each offer's price. --price overrides --prices, which overrides the prices.yml of a run's own folder."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...plugins.plugin_utils.config.catalogue import gpu_id, gpu_types
from ...plugins.plugin_utils.config.offers import gpu_of, name_of, offer_id, offer_name, offer_title, parse_offer
from ...plugins.plugin_utils.config.price_list import PriceList, by_family, read_price_flags, read_price_list
from ...plugins.plugin_utils.errors import InputError
from ...plugins.plugin_utils.records.record import Setup, StatedPrefill
from ..runs import Run
from .matching import (
    by_product,
    by_seller,
    mixed_products,
    of_other_products,
    products_measured,
    with_only_offers,
    without_built_in,
)
from .remarks import remarks_on
from .tariffs import Tariff


@dataclass(frozen=True)
class Prices:
    usd_per_gpu_hour: dict[str, float]  # by offer, with the records' `gpu`; an offer with no price is absent
    general_notes: list[str]
    remarks: dict[str, list[str]] = field(default_factory=dict)  # by offer; they hold until its price is changed
    unmeasured: list[str] = field(default_factory=list)  # the offers that have no runs of their own
    renamed: dict[tuple[Path, str], str] = field(default_factory=dict)  # in a folder that prices an offer apart

    @property
    def notes(self) -> list[str]:
        """What the report's reader must know about these prices."""
        return [*self.general_notes, *(remark for remarks in self.remarks.values() for remark in remarks)]

    def charged(self, run: Run) -> Run:
        """Return the run under the offer that it is priced at."""
        record = run.record
        changes: dict[str, object] = {}
        if name := self.renamed.get((run.folder, offer_of(record))):
            changes["offer"] = name
        if record.prefill and (run.folder, offer_of(record.prefill)) in self.renamed:
            name = self.renamed[run.folder, offer_of(record.prefill)]
            changes["prefill"] = record.prefill.model_copy(update={"offer": name})
        return replace(run, record=record.model_copy(update=changes)) if changes else run


def offer_of(setup: Setup | StatedPrefill) -> str:
    return offer_id(setup.gpu, setup.offer)


def resolve(runs: Sequence[Run], folders: Sequence[Path], prices_file: Path | None, flags: Sequence[str]) -> Prices:
    """Return the price of each offer in these runs, and of each other listed offer of their GPU types."""
    homes: dict[str, dict[Path, None]] = defaultdict(dict)  # the folders that have each offer's runs
    for run in runs:
        for offer in Tariff.of(run.record).offers:
            homes[offer][run.folder] = None
    measured = set(map(parse_offer, homes))
    types = {gpu_id(gpu_of(offer)): gpu_of(offer) for offer in homes}
    cards = products_measured(run.record for run in runs)
    products = {gpu: card for gpu, (card, *others) in cards.items() if not others and card != gpu}

    listed = by_seller(read_price_list(prices_file), measured) if prices_file else {}
    foreign = of_other_products(listed, products, measured)
    from_file = by_product({key: price for key, price in listed.items() if key not in foreign}, products)
    if prices_file and prices_file.suffix.lower() not in (".yml", ".yaml"):
        from_file = with_only_offers(from_file, [run.record for run in runs if not run.record.offer], measured)
    flagged = read_price_flags(flags, types.keys() | gpu_types().keys(), "these results have", new_offers=True)
    flagged = by_product(by_family(flagged, types), products)
    paths = {folder: folder / "prices.yml" for folder in folders}
    lists = {
        folder: without_built_in(by_product(read_price_list(path), products), from_file)
        for folder, path in paths.items()
        if path.exists()
    }
    if prices_file and not types.keys() & set(map(gpu_of, from_file)):
        named = ", ".join(sorted(types.values()))
        raise InputError(f"{prices_file}: has no price for any GPU type in these results: {named}.")

    sources = _Sources(flagged, {offer: price for offer, price in from_file.items() if price}, lists)
    prices = Prices({}, list(mixed_products(cards)))
    if prices_file:
        prices.general_notes.extend(sources.file_notes(measured, from_file))
    if foreign:
        prices.general_notes.append(
            f"These offers are left out, since the runs were made on another form of the GPU: {', '.join(foreign)}."
        )
    for offer in sorted(homes):
        _price_measured(prices, offer, [folder for folder in paths if folder in homes[offer]], sources)
    for key, price in sources.all_listed().items():
        if price and name_of(key) and gpu_of(key) in types and key not in measured:
            offer = offer_id(types[gpu_of(key)], name_of(key))
            if offer not in prices.remarks:
                _enter(prices, offer, price)
                prices.unmeasured.append(offer)
    return prices


@dataclass(frozen=True)
class _Sources:
    flagged: PriceList
    from_file: PriceList
    lists: dict[Path, PriceList]  # each folder's prices.yml

    def overrides(self, key: str) -> PriceList:
        """Return the price that the command gives a measured offer, if any. A type's flag is for all its offers."""
        for source, name in ((self.flagged, key), (self.flagged, gpu_of(key)), (self.from_file, key)):
            if name in source:
                return {key: source[name]}
        return {}

    def in_folder(self, key: str, folder: Path) -> tuple[float | None, bool]:
        """Return a folder's price for an offer, and whether that is only the price of its type."""
        listed = self.lists.get(folder, {})
        of_type = self.from_file.get(gpu_of(key)) or listed.get(gpu_of(key))
        return listed.get(key) or of_type, bool(of_type and not listed.get(key))

    def all_listed(self) -> PriceList:
        in_folders = {key: price for one in reversed(self.lists.values()) for key, price in one.items() if price}
        return in_folders | self.from_file | self.flagged

    def file_notes(self, measured: Collection[str], listed: Collection[str]) -> Iterator[str]:
        if unknown := sorted(set(map(gpu_of, listed)) - set(map(gpu_of, measured)) - gpu_types().keys()):
            yield f"The price list names GPU types that have no results here: {', '.join(unknown)}."
        kept = (key for key in measured if any(one.get(key) for one in self.lists.values()))
        if unlisted := sorted(key for key in kept if not self.overrides(key)):
            yield f"The price list has no price for {', '.join(unlisted)}, so the price in prices.yml is used."


def _price_measured(prices: Prices, offer: str, homes: Sequence[Path], sources: _Sources) -> None:
    """Enter the price of an offer that has runs.

    Where folders have two prices for it, it becomes two offers, so that each run keeps its own price.
    """
    key = parse_offer(offer)
    if given := sources.overrides(key):
        _enter(prices, offer, given[key])
        return
    found = {folder: sources.in_folder(key, folder) for folder in homes}
    stated = {price: from_type for price, from_type in found.values() if price}
    if len(stated) < 2:
        price, from_type = next(iter(stated.items()), (sources.all_listed().get(key), False))
        _enter(prices, offer, price, from_type=from_type)
        unpriced = [str(folder) for folder, (own, _) in found.items() if not own]
        if price and unpriced:
            remark = f"{offer_title(offer)} has no price in {', '.join(unpriced)}, so another folder's is used."
            prices.remarks[offer].append(remark)
        return
    short = _short_names(homes)
    names: dict[float | None, str] = {}
    for folder, (price, from_type) in found.items():
        name = names.setdefault(price, offer_name(f"{name_of(offer)} folder {short[folder]}"))
        prices.renamed[folder, offer] = name
        apart = offer_id(gpu_of(offer), name)
        apart_key = parse_offer(apart)
        _enter(prices, apart, sources.overrides(apart_key).get(apart_key, price), from_type=from_type)
    prices.general_notes.append(
        f"The folders have different prices for {offer_title(offer)}, so their runs are ranked apart, each at its own"
        f" folder's price. To take them as one offer, give one price with --price {offer}=USD."
    )


def _enter(prices: Prices, offer: str, price: float | None, *, from_type: bool = False) -> None:
    if price:
        prices.usd_per_gpu_hour[offer] = price
    prices.remarks[offer] = list(remarks_on(offer, price, from_type=from_type))


def _short_names(folders: Sequence[Path]) -> dict[Path, str]:
    """Name each folder by as few of the last parts of its path as tell the folders apart."""
    parts = {folder: folder.resolve().parts for folder in folders}
    for length in range(1, max(map(len, parts.values())) + 1):
        names = {folder: offer_name("/".join(own[-length:])) for folder, own in parts.items()}
        if len(set(names.values())) == len(names):
            return names
    return {folder: str(number) for number, folder in enumerate(folders, start=1)}
