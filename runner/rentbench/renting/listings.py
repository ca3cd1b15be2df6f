"""Providers' list prices, from the public catalogue that SkyPilot uses. Reading it needs no account and no SkyPilot."""

import csv
import io
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import httpx2

from ..plugins.plugin_utils.config import catalogue
from ..plugins.plugin_utils.errors import InputError
from .providers import Provider

CATALOGUE = "https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master/catalogs"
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


@cache
def download(provider: str) -> str:
    url = f"{CATALOGUE}/{PATH.format(provider=provider)}"
    return httpx2.get(url, timeout=TIMEOUT_S, follow_redirects=True).raise_for_status().text


def parse(provider: Provider, text: str) -> list[Listing]:
    """Read the on-demand machines with whole GPUs of known types. The cheapest of each size gets the plainest name."""
    regions: dict[tuple[str, int, float, str], set[str]] = defaultdict(set)
    rows = csv.DictReader(io.StringIO(text), restval="")
    if "AcceleratorName" not in (rows.fieldnames or ()):
        raise ValueError("it is not a list of machines")
    for row in rows:
        instance, name = row["InstanceType"], row["AcceleratorName"]
        gpu = provider.products.get(instance) or provider.products.get(name) or catalogue.gpu_id(name)
        count, usd = float(row["AcceleratorCount"] or 0), float(row["Price"] or 0)
        known = catalogue.gpu_types().get(gpu)
        if known and known.device == "cuda" and count >= 1 and count.is_integer() and usd > 0:
            regions[gpu, int(count), usd, instance].add(row["Region"])
    found: dict[tuple[str, str], Listing] = {}
    for (gpu, gpus, usd, instance), where in sorted(regions.items()):
        plain = f"{provider.name}-{gpus}x"
        names = (plain, f"{plain}-{min(where)}".lower(), f"{plain}-{min(where)}-{instance}".lower()[:60])
        offer = next((name for name in names if (gpu, name) not in found), names[-1])
        found.setdefault((gpu, offer), Listing(gpu, gpus, offer, provider.name, instance, usd, tuple(sorted(where))))
    return list(found.values())


def current(providers: Sequence[Provider]) -> list[Listing]:
    """Download the listings, and sort them by type, size and price. A list that cannot be read is left out."""
    found, problems = [], []
    for provider in providers:
        try:
            found += parse(provider, download(provider.name))
        except (httpx2.HTTPError, csv.Error, KeyError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            problems.append(f"The price list of {provider.name} cannot be read ({reason}).")
    if len(problems) == len(providers):
        raise InputError(f"{' '.join(problems)} Check that this computer reaches {CATALOGUE}.")
    for problem in problems:
        print(f"warning: {problem}", file=sys.stderr)
    return sorted(found, key=lambda one: (one.gpu, one.gpus, one.usd_per_hour))
