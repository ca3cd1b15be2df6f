"""GPUs that are priced without their host, as in Google Cloud's lists: a row with a GPU and no instance."""

from collections.abc import Collection, Sequence

from ...grouping import group
from . import amounts, phrases
from .amounts import Price
from .row import Row

# The machine type that Google Cloud attaches each GPU to. For the L4, it is the smallest with that many GPUs.
_GOOGLE_HOSTS = {
    "a100": {count: f"a2-highgpu-{count}g" for count in (1, 2, 4, 8)} | {16: "a2-megagpu-16g"},
    "a100 80gb": {count: f"a2-ultragpu-{count}g" for count in (1, 2, 4, 8)},
    "h100": {count: f"a3-highgpu-{count}g" for count in (1, 2, 4, 8)},
    "h100 mega": {8: "a3-megagpu-8g"},
    "h200": {8: "a3-ultragpu-8g"},
    "b200": {8: "a4-highgpu-8g"},
    "l4": {1: "g2-standard-4", 2: "g2-standard-24", 4: "g2-standard-48", 8: "g2-standard-96"},
}


def without_hosts(with_gpus: Sequence[Row], hosts: Sequence[Row]) -> set[Row]:
    """Return the rows that price only GPUs. A list that just leaves some instances unnamed has none."""
    unnamed = {row for row in with_gpus if row.cells("instance") and not row.first("instance")}
    has_no_cpus = all(row.cells("cpus") and not row.first("cpus") for row in unnamed)
    return unnamed if hosts or has_no_cpus or len(unnamed) == len(with_gpus) else set()


def with_hosts(prices: Sequence[Price], hosts: Sequence[Row], only_gpus: Collection[Row]) -> list[Price]:
    """Return the prices of whole machines. A GPU takes its host's price in the same place and on the same terms.

    It is left out if its host is not known.
    """
    by_place = group(hosts, lambda host: (host.first("instance"), *_place(host)))
    names = {host.first("instance") for host in hosts}
    is_one_pair = len(names) == len({(price.gpu, price.gpus) for price in prices}) == 1
    whole = [price for price in prices if price.row not in only_gpus]
    for price in (price for price in prices if price.row in only_gpus):
        usual = _GOOGLE_HOSTS.get(phrases.words(price.row.gpu_name), {}).get(price.gpus, "")
        name = min(names) if is_one_pair else usual
        costs = {cost for host in by_place.get((name, *_place(price.row)), ()) for cost in _costs(host, price)}
        if len(costs) == 1 and price.gpus:
            whole.append(price._replace(usd=price.per_gpu * price.gpus + min(costs), scope="instance", host=name))
    return whole


def _place(row: Row) -> list[str]:
    return [value.lower() for _, value in row.filled("seller", "region")]


def _costs(host: Row, price: Price) -> list[float]:
    costs = amounts.of_host(host)
    if not costs and host.filled("price"):  # it is listed at 0, since its GPUs' price includes it
        return [0]
    return [cost.usd for cost in costs if (cost.heading, cost.terms) == (price.heading, price.terms)]
