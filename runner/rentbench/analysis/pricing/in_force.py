"""Choose each offer's price. --price overrides --prices, which overrides the prices.yml of a run's own folder."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...plugins.plugin_utils.config.catalogue import gpu_id, gpu_types
from ...plugins.plugin_utils.config.money import Quote
from ...plugins.plugin_utils.config.offers import gpu_of, is_url, name_of, offer_id, offer_name, parse_offer, url_offer
from ...plugins.plugin_utils.config.price_list import PriceList, by_family, read_price_flags, read_price_list
from ...plugins.plugin_utils.errors import InputError
from ...plugins.plugin_utils.records.record import Record, Setup, StatedPrefill
from ...plugins.plugin_utils.scheduling.sweep_state import SweepState
from ..runs import Run
from .matching import (
    by_product,
    by_seller,
    listed_products,
    of_other_products,
    products_measured,
    with_only_offers,
    without_built_in,
)
from .sources import source_of
from .tariffs import Tariff


@dataclass(frozen=True)
class Mismatches:
    """Where the prices do not simply match the runs."""

    unpriced: list[str] = field(default_factory=list)
    from_type: list[str] = field(default_factory=list)  # offers that take their type's price
    lacking: dict[str, list[Path]] = field(default_factory=dict)  # folders that take another's price for an offer
    split: list[str] = field(default_factory=list)  # offers that the folders have different prices for
    products: list[set[str]] = field(default_factory=list)  # that share one group's price
    unknown_types: list[str] = field(default_factory=list)  # in --prices
    unlisted: list[str] = field(default_factory=list)  # measured offers that --prices does not have
    other_forms: list[str] = field(default_factory=list)  # listed offers for a form of the GPU that was not measured
    stand_ins: dict[str, str] = field(default_factory=dict)  # the listed product whose price a family takes


@dataclass(frozen=True)
class Prices:
    usd_per_gpu_hour: dict[str, float]  # by offer, with the records' `gpu`; an offer with no price is absent
    mismatches: Mismatches = field(default_factory=Mismatches)
    unmeasured: list[str] = field(default_factory=list)  # the offers that have no runs of their own
    servers: Collection[str] = ()  # the URLs that have a price of their own, as offers
    renamed: dict[tuple[Path, str], str] = field(default_factory=dict)  # in a folder that prices an offer apart
    given: PriceList = field(default_factory=dict)  # by the command, also for GPU types that have no runs

    def charged(self, run: Run) -> Run:
        """Return the run under the offer that it is priced at."""
        record = _at_server(run.record, self.servers)
        changes: dict[str, object] = {}
        if name := self.renamed.get((run.folder, offer_of(record))):
            changes["offer"] = name
        if record.prefill and (run.folder, offer_of(record.prefill)) in self.renamed:
            name = self.renamed[run.folder, offer_of(record.prefill)]
            changes["prefill"] = record.prefill.model_copy(update={"offer": name})
        return replace(run, record=record.model_copy(update=changes)) if changes or record is not run.record else run


def offer_of(setup: Setup | StatedPrefill) -> str:
    return offer_id(setup.gpu, setup.offer)


def _at_server(record: Record, servers: Collection[str]) -> Record:
    url = (record.settings or {}).get("url")
    if url and (offer := url_offer(record.gpu, url)) in servers:
        return record.model_copy(update={"offer": name_of(offer)})
    return record


def resolve(runs: Sequence[Run], folders: Sequence[Path], prices_file: Path | None, flags: Sequence[str]) -> Prices:
    """Return the price of each offer in these runs, and of each other listed offer of their GPU types."""
    types = {gpu_id(side.gpu): side.gpu for run in runs for side in (run.record, run.record.foreign_prefill) if side}
    given = read_price_list(prices_file, types) if prices_file else {}
    flagged = read_price_flags(flags, types.keys() | gpu_types().keys(), "these results have", new_offers=True)
    paths = {folder: folder / "prices.yml" for folder in folders}
    stored = {folder: read_price_list(path) for folder, path in paths.items() if path.exists()}
    servers = {offer for listed in (given, flagged, *stored.values()) for offer in listed if is_url(offer)}

    homes: dict[str, dict[Path, list[Record]]] = defaultdict(lambda: defaultdict(list))  # each offer's runs
    records = [_at_server(run.record, servers) for run in runs]
    for run, record in zip(runs, records, strict=True):
        for offer in Tariff.of(record, {}).offers:
            homes[offer][run.folder].append(record)
    measured = set(map(parse_offer, homes))
    cards = products_measured(records)
    products = {gpu: card for gpu, (card, *others) in cards.items() if not others and card != gpu}

    listed = by_seller(given, measured)
    foreign = of_other_products(listed, products, measured)
    own_forms = {key: price for key, price in listed.items() if key not in foreign}
    as_listed = listed_products(listed, cards)
    from_file = by_product(own_forms, as_listed)
    if prices_file and prices_file.suffix.lower() not in (".yml", ".yaml"):
        from_file = with_only_offers(from_file, [record for record in records if not record.offer], measured)
    if prices_file and not types.keys() & set(map(gpu_of, from_file)):
        named, priced = ", ".join(sorted(types.values())), ", ".join(sorted(set(map(gpu_of, given))))
        raise InputError(
            f"{prices_file}: has no price for any GPU type in these results: {named}. By their names, memory and form,"
            f" its whole GPUs are: {priced or 'none'}. Add the GPU that was measured. Where the results name only a"
            " family such as a100, keep just the product of it that was measured."
        )

    sources = _Sources(
        by_product(by_family(flagged, types), products),
        {offer: price for offer, price in from_file.items() if price},
        {folder: without_built_in(by_product(own, products), from_file) for folder, own in stored.items()},
        {folder: _written_by_sweeps(folder) for folder in stored},
    )
    mismatches = Mismatches(
        products=[found for found in cards.values() if len(found) > 1],
        unknown_types=sorted(set(map(gpu_of, from_file)) - types.keys() - gpu_types().keys()),
        unlisted=sources.unlisted(measured) if prices_file else [],
        other_forms=foreign,
        stand_ins={gpu: product for gpu, product in as_listed.items() if product != products.get(gpu)},
    )
    prices = Prices({}, mismatches, servers=servers, given=sources.from_file | sources.flagged)
    for offer in sorted(homes):
        _price_measured(prices, offer, {one: homes[offer][one] for one in paths if one in homes[offer]}, sources)
    for key, price in sources.all_listed().items():
        if price and name_of(key) and gpu_of(key) in types and key not in measured and not is_url(key):
            offer = offer_id(types[gpu_of(key)], name_of(key))
            if offer not in prices.usd_per_gpu_hour:
                prices.usd_per_gpu_hour[offer] = price
                prices.unmeasured.append(offer)
    return prices


@dataclass(frozen=True)
class _Sources:
    flagged: PriceList
    from_file: PriceList
    lists: dict[Path, PriceList]  # each folder's prices.yml
    written: dict[Path, dict[str, float]]  # the prices that sweeps put there

    def override(self, key: str) -> Quote | None:
        """Return the price that the command gives a measured offer. A type's flag is for all its offers."""
        in_file = self.from_file.get(key) or (self.from_file.get(gpu_of(key)) if is_url(key) else None)
        flag = self.flagged.get(key) or self.flagged.get(gpu_of(key))
        if flag and in_file:  # another price does not change what is sold
            return Quote(flag, sizes=in_file.sizes)
        return flag or in_file

    def is_blank(self, key: str) -> bool:
        return any(name in self.flagged and not self.flagged[name] for name in (key, gpu_of(key)))

    def in_folder(self, key: str, folder: Path, records: Sequence[Record]) -> tuple[float | None, bool]:
        """Return a folder's price for an offer, and whether that is only the price of its type."""
        listed = self.lists.get(folder, {})
        own, given = listed.get(key), self.from_file.get(gpu_of(key))
        if given and not own:
            return given, True
        price = own or listed.get(gpu_of(key))
        if price and (source := source_of(key if own else gpu_of(key), price, records, self.written[folder])):
            price = Quote(price, source=source)
        return price, bool(price and not own)

    def all_listed(self) -> PriceList:
        in_folders = {key: price for one in reversed(self.lists.values()) for key, price in one.items() if price}
        return in_folders | self.from_file | self.flagged

    def unlisted(self, measured: Collection[str]) -> list[str]:
        kept = (key for key in measured if any(one.get(key) for one in self.lists.values()))
        return sorted(key for key in kept if not self.override(key))


def _written_by_sweeps(folder: Path) -> dict[str, float]:
    with suppress(InputError):  # a report does not need sweep.json
        return SweepState(folder).prices()
    return {}


def _price_measured(prices: Prices, offer: str, homes: Mapping[Path, Sequence[Record]], sources: _Sources) -> None:
    """Enter the price of an offer that has runs.

    Where folders have two prices for it, it becomes two offers, so that each run keeps its own price.
    """
    key = parse_offer(offer)
    given = sources.override(key)
    if given or sources.is_blank(key):
        _enter(prices, offer, given)
        return
    found = {folder: sources.in_folder(key, folder, records) for folder, records in homes.items()}
    stated = {price: from_type for price, from_type in found.values() if price}
    if len(stated) < 2:
        lent = (sources.in_folder(key, folder, ()) for folder, own in sources.lists.items() if own.get(key))
        price, from_type = next(iter(stated.items()), None) or next(lent, (None, False))
        _enter(prices, offer, price, from_type=from_type)
        if price and (unpriced := [folder for folder, (own, _) in found.items() if not own]):
            prices.mismatches.lacking[offer] = unpriced
        return
    short = _short_names(list(homes))
    names: dict[float | None, str] = {}
    for folder, (price, from_type) in found.items():
        name = names.setdefault(price, offer_name(f"{name_of(offer)} folder {short[folder]}"))
        prices.renamed[folder, offer] = name
        apart = offer_id(gpu_of(offer), name)
        _enter(prices, apart, sources.override(parse_offer(apart)) or price, from_type=from_type)
    prices.mismatches.split.append(offer)


def _enter(prices: Prices, offer: str, price: float | None, *, from_type: bool = False) -> None:
    if not price:
        prices.mismatches.unpriced.append(offer)
        return
    prices.usd_per_gpu_hour[offer] = price
    if from_type:
        prices.mismatches.from_type.append(offer)


def _short_names(folders: Sequence[Path]) -> dict[Path, str]:
    """Name each folder by as few of the last parts of its path as tell the folders apart."""
    parts = {folder: folder.resolve().parts for folder in folders}
    for length in range(1, max(map(len, parts.values())) + 1):
        names = {folder: offer_name("/".join(own[-length:])) for folder, own in parts.items()}
        if len(set(names.values())) == len(names):
            return names
    return {folder: str(number) for number, folder in enumerate(folders, start=1)}
