"""Choose each offer's price. --price overrides --prices, which overrides the prices.yml of a run's own folder."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...plugins.plugin_utils.config.catalogue import gpu_id, gpu_type, gpu_types, lineage
from ...plugins.plugin_utils.config.money import Quote
from ...plugins.plugin_utils.config.offers import gpu_of, name_of, offer_id, offer_name, offer_title, parse_offer
from ...plugins.plugin_utils.config.price_csv import SPOT
from ...plugins.plugin_utils.config.price_list import PriceList, by_family, read_price_flags, read_price_list
from ...plugins.plugin_utils.errors import InputError
from ...plugins.plugin_utils.records.record import Setup, StatedPrefill
from ..runs import Run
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
        """The run under the offer that it is priced at."""
        record, changes = run.record, dict[str, object]()
        if name := self.renamed.get((run.folder, offer_of(record))):
            changes["offer"] = name
        if record.prefill and (name := self.renamed.get((run.folder, offer_of(record.prefill)))):
            changes["prefill"] = record.prefill.model_copy(update={"offer": name})
        return replace(run, record=record.model_copy(update=changes)) if changes else run


def offer_of(setup: Setup | StatedPrefill) -> str:
    return offer_id(setup.gpu, setup.offer)


def resolve(runs: Sequence[Run], folders: Sequence[Path], prices_file: Path | None, flags: Sequence[str]) -> Prices:
    homes: dict[str, dict[Path, None]] = defaultdict(dict)  # the folders that have each offer's runs
    for run in runs:
        for offer in Tariff.of(run.record).offers:
            homes[offer][run.folder] = None
    measured, types = set(map(parse_offer, homes)), {gpu_id(gpu_of(offer)): gpu_of(offer) for offer in homes}
    cards = _cards(run.record for run in runs)
    products = {gpu: card for gpu, (card, *others) in cards.items() if not others and card != gpu}

    listed = _by_seller(read_price_list(prices_file), measured) if prices_file else {}
    foreign = _of_other_products(listed, products, measured)
    from_file = _by_product({key: price for key, price in listed.items() if key not in foreign}, products)
    if prices_file and prices_file.suffix.lower() not in (".yml", ".yaml"):
        from_file = _with_only_offers(from_file, [run.record for run in runs if not run.record.offer], measured)
    flagged = read_price_flags(flags, types.keys() | gpu_types().keys(), "these results have", new_offers=True)
    flagged = _by_product(by_family(flagged, types), products)
    paths = {folder: folder / "prices.yml" for folder in folders}
    lists = {
        folder: _without_built_in(_by_product(read_price_list(path), products), from_file)
        for folder, path in paths.items()
        if path.exists()
    }
    if prices_file and not types.keys() & set(map(gpu_of, from_file)):
        named = ", ".join(sorted(types.values()))
        raise InputError(f"{prices_file}: has no price for any GPU type in these results: {named}.")

    sources = _Sources(flagged, {offer: price for offer, price in from_file.items() if price}, lists)
    prices = Prices({}, [*_mixed_products(cards), *(sources.file_notes(measured, from_file) if prices_file else ())])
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
        """The price that the command gives a measured offer, if it gives one. A type's flag is for all its offers."""
        for source, name in ((self.flagged, key), (self.flagged, gpu_of(key)), (self.from_file, key)):
            if name in source:
                return {key: source[name]}
        return {}

    def in_folder(self, key: str, folder: Path) -> tuple[float | None, bool]:
        """A folder's price for an offer, and whether that is only the price of its type."""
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
    """Folders that have two prices for an offer make two offers of it, so that each run keeps its own price."""
    key = parse_offer(offer)
    if given := sources.overrides(key):
        _enter(prices, offer, given[key])
        return
    found = {folder: sources.in_folder(key, folder) for folder in homes}
    stated = {price: is_types for price, is_types in found.values() if price}
    if len(stated) < 2:
        price, is_types = next(iter(stated.items()), (sources.all_listed().get(key), False))
        _enter(prices, offer, price, is_types=is_types)
        if price and (unpriced := [str(folder) for folder, (own, _) in found.items() if not own]):
            remark = f"{offer_title(offer)} has no price in {', '.join(unpriced)}, so another folder's is used."
            prices.remarks[offer].append(remark)
        return
    short, names = _short_names(homes), dict[float | None, str]()
    for folder, (price, is_types) in found.items():
        name = names.setdefault(price, offer_name(f"{name_of(offer)} folder {short[folder]}"))
        prices.renamed[folder, offer] = name
        apart = offer_id(gpu_of(offer), name)
        _enter(prices, apart, sources.overrides(parse_offer(apart)).get(parse_offer(apart), price), is_types=is_types)
    prices.general_notes.append(
        f"The folders have different prices for {offer_title(offer)}, so their runs are ranked apart, each at its own"
        f" folder's price. To take them as one offer, give one price with --price {offer}=USD."
    )


def _enter(prices: Prices, offer: str, price: float | None, *, is_types: bool = False) -> None:
    if price:
        prices.usd_per_gpu_hour[offer] = price
    prices.remarks[offer] = list(remarks_on(offer, price, is_types=is_types))


def _short_names(folders: Sequence[Path]) -> dict[Path, str]:
    """As few of the last parts of each path as tell the folders apart."""
    parts = {folder: folder.resolve().parts for folder in folders}
    for length in range(1, max(map(len, parts.values())) + 1):
        names = {folder: offer_name("/".join(own[-length:])) for folder, own in parts.items()}
        if len(set(names.values())) == len(names):
            return names
    return {folder: str(number) for number, folder in enumerate(folders, start=1)}


def _cards(setups: Iterable[Setup]) -> dict[str, set[str]]:
    """For each type, the products of it that its runs were made on."""
    found: dict[str, set[str]] = defaultdict(set)
    for gpu, gpu_name in dict.fromkeys((setup.gpu, setup.gpu_name) for setup in setups):
        if gpu_id(gpu) in lineage(card := gpu_id(gpu_name or gpu)):
            found[gpu_id(gpu)].add(card)
    return found


def _mixed_products(cards: Mapping[str, set[str]]) -> Iterator[str]:
    for gpu, found in cards.items():
        if len(found) > 1:
            yield (
                f"There is one price for {' and '.join(sorted(gpu_type(card).title for card in found))}, since they"
                f" were measured in the group {gpu}. To price them apart, measure each in its own product's group."
            )


def _by_seller(prices: PriceList, measured: Collection[str]) -> PriceList:
    """A type's price from a named seller is that seller's offer, unless it is needed for runs that name none."""
    sellers = {key: offer_id(key, price.seller) for key, price in prices.items() if price and not name_of(key)}
    moved = {key: offer for key, offer in sellers.items() if offer in measured or key not in measured}
    return {moved.get(key, key): price for key, price in prices.items()}


def _on_demand(prices: PriceList, gpu: str) -> dict[str, Quote]:
    """A type's named offers that are neither spot nor owned."""
    named = ((key, price) for key, price in prices.items() if gpu_of(key) == gpu and name_of(key))
    return {key: price for key, price in named if price and not price.ownership and SPOT not in name_of(key)}


def _with_only_offers(prices: PriceList, unnamed: Sequence[Setup], measured: Collection[str]) -> PriceList:
    """Where a table has just one way to rent the machines that were measured, that is the price of their runs."""
    prices = dict(prices)
    for gpu in {gpu_id(setup.gpu) for setup in unnamed} - {key for key, price in prices.items() if price}:
        counts = {setup.gpus for setup in unnamed if gpu_id(setup.gpu) == gpu}
        fitting = [(key, one) for key, one in _on_demand(prices, gpu).items() if counts <= (one.sizes or counts)]
        if len(fitting) == 1:
            key, prices[gpu] = fitting[0]
            if fitting[0][1].sizes and key not in measured:  # it was named only to tell it from other instances
                del prices[key]
    return prices


def _without_built_in(prices: PriceList, from_file: PriceList) -> PriceList:
    """The catalogue's price is nobody's offer, so it must not beat those that the user lists."""
    return {
        key: price
        for key, price in prices.items()
        if name_of(key) or price != gpu_type(key).price or not _on_demand(from_file, key)
    }


def _of_other_products(prices: PriceList, products: Mapping[str, str], measured: Collection[str]) -> list[str]:
    """In a provider's list, `h100` is the SXM form, whose offers cannot borrow the runs of a PCIe card."""
    named = set(map(gpu_of, prices))
    other = {gpu for gpu, card in products.items() if gpu_type(gpu).memory_mib or card in named}
    return [key for key in prices if gpu_of(key) in other and name_of(key) and key not in measured]


def _by_product(prices: PriceList, products: Mapping[str, str]) -> PriceList:
    """A product's own prices go before those of the family which its runs are stored under."""
    kept = dict(prices)
    for gpu, card in products.items():
        kept |= {offer_id(gpu, name_of(key)): usd for key, usd in prices.items() if usd and gpu_of(key) == card}
    return kept
