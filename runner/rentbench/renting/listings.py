"""Providers' list prices, from the public catalogue that SkyPilot uses. Reading it needs no account and no SkyPilot."""

import contextlib
import csv
import io
import multiprocessing
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool

import httpx2

from ..plugins.plugin_utils.config import catalogue
from ..plugins.plugin_utils.errors import InputError
from .providers import Provider

CATALOGUE = "https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master/catalogs"
MIRROR = "https://skypilot-catalog.s3.us-east-1.amazonaws.com/catalogs"  # GitHub turns away an address that asks often
PATH = "v8/{provider}/vms.csv"  # the version that the pinned SkyPilot reads
TIMEOUT_S = 30


@dataclass(frozen=True)
class Listing:
    """One kind of machine, in the regions where it has one price. It says nothing of stock."""

    gpu: str
    gpus: int
    offer: str
    provider: str
    instance: str
    usd_per_hour: float
    regions: tuple[str, ...]

    @property
    def usd_per_gpu_hour(self) -> float:
        return round(self.usd_per_hour / self.gpus, 10)

    def within(self, regions: Collection[str]) -> "Listing":
        return replace(self, regions=tuple(region for region in self.regions if region in regions))


def download(provider: str) -> str:
    path = PATH.format(provider=provider)
    with contextlib.suppress(httpx2.HTTPError):
        return _get(f"{CATALOGUE}/{path}")
    return _get(f"{MIRROR}/{path}")


def _get(url: str) -> str:
    return httpx2.get(url, timeout=TIMEOUT_S, follow_redirects=True).raise_for_status().text


def parse(provider: Provider, text: str) -> list[Listing]:
    """Read the on-demand machines with whole GPUs of known types. The cheapest of each size gets the plainest name."""
    regions: dict[tuple[str, int, float, str], set[str]] = defaultdict(set)
    sold: set[tuple[str, int, str]] = set()
    for gpu, gpus, usd, instance, region in sorted(_rows(provider, text)):
        if not (provider.cores_per_gpu and (gpu, gpus, region) in sold):  # a larger host would only cost more
            regions[gpu, gpus, usd, instance].add(region)
            sold.add((gpu, gpus, region))
    found: dict[tuple[str, str], Listing] = {}
    for (gpu, gpus, usd, instance), where in sorted(regions.items()):
        plain = f"{provider.name}-{gpus}x"
        names = (plain, f"{plain}-{min(where)}".lower(), f"{plain}-{min(where)}-{instance}".lower()[:60])
        offer = next((name for name in names if (gpu, name) not in found), names[-1])
        found.setdefault((gpu, offer), Listing(gpu, gpus, offer, provider.name, instance, usd, tuple(sorted(where))))
    return [allowed for one in found.values() if (allowed := one.within(provider.regions or one.regions)).regions]


def _rows(provider: Provider, text: str) -> Iterator[tuple[str, int, float, str, str]]:
    """Yield the GPU type, its count, the price, the instance and the region of each row that can be measured."""
    rows = csv.DictReader(io.StringIO(text), restval="")
    if "AcceleratorName" not in (rows.fieldnames or ()):
        raise ValueError("it is not a list of machines")
    for row in (row for row in rows if row["AcceleratorName"]):
        instance, name = row["InstanceType"], row["AcceleratorName"]
        gpu = provider.products.get(instance) or provider.products.get(name) or catalogue.gpu_id(name)
        count, usd = float(row["AcceleratorCount"] or 0), float(row["Price"] or 0)
        known = catalogue.gpu_types().get(gpu)
        has_cores = float(row.get("vCPUs") or 0) >= provider.cores_per_gpu * count
        if known and known.device == "cuda" and count >= 1 and count.is_integer() and usd > 0 and has_cores:
            yield gpu, int(count), usd, instance, row["Region"]


def current(providers: Sequence[Provider], patience_s: float = 4 * TIMEOUT_S) -> list[Listing]:
    """Download the listings, and sort them by type, size and price. A list that cannot be read in time is left out."""
    found, problems, deadline = [], [], time.monotonic() + patience_s
    with ThreadPool(len(providers)) as pool:  # unlike an executor, it does not wait for a download that hangs
        downloads = [pool.apply_async(download, [provider.name]) for provider in providers]
        for provider, text in zip(providers, downloads, strict=True):
            try:
                found += parse(provider, text.get(max(0, deadline - time.monotonic())))
            except (httpx2.HTTPError, multiprocessing.TimeoutError, csv.Error, KeyError, ValueError) as error:
                reason = str(error).partition("\n")[0] or f"no answer within {patience_s:g} s"
                problems.append(f"The price list of {provider.name} cannot be read ({reason}).")
    if len(problems) == len(providers):
        raise InputError(f"{' '.join(problems)} Check that this computer reaches {CATALOGUE}.")
    for problem in problems:
        print(f"warning: {problem}", file=sys.stderr)
    return sorted(found, key=lambda one: (one.gpu, one.gpus, one.usd_per_hour))
