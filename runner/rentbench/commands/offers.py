"""`rentbench offers`: providers' list prices."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ..plugins.plugin_utils.config import catalogue
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import write_text
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.text import dollars
from ..renting import choice, listings, providers
from ..renting.listings import Listing


def offers(gpus: Sequence[str], provider: str | None, out: Path | None, *, as_json: bool) -> None:
    wanted = set(map(choice.known_type, gpus))
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"--out {out}: the list is written as CSV. Give a name that ends in .csv.")
    found = listings.current(providers.named(provider))
    found = [one for one in found if not wanted or wanted.intersection(catalogue.lineage(one.gpu))]
    if out:
        write_text(out, price_list(found))
    if as_json:
        listed = [asdict(one) | {"usd_per_gpu_hour": one.usd_per_gpu_hour} for one in found]
        print(json.dumps({"offers": listed}, indent=2))
    elif not found:
        print(f"No list has {' or '.join(sorted(wanted)) or 'a GPU type that rentbench knows'}.")
    else:
        shown = found if provider else _cheapest(found)
        Console(markup=False, highlight=False, emoji=False).print(_table(shown))
        if len(shown) < len(found):
            print("Each provider's cheapest regions are shown. --provider NAME shows the others too.")
        print("These are list prices on demand. They do not say what is in stock.")
        if out:
            print(f"To report with them: rentbench report RESULTS --prices {out}")


def _cheapest(found: Sequence[Listing]) -> list[Listing]:
    """Keep the first listing of each machine at each provider."""
    return [alike[0] for alike in group(found, lambda one: (one.gpu, one.gpus, one.provider)).values()]


def price_list(found: Sequence[Listing]) -> str:
    """Return the listings as CSV. Prices are for whole machines, so that an offer uses only runs of its own size."""
    text = io.StringIO()
    rows = ((one.gpu, one.offer, one.gpus, f"{one.usd_per_hour:.4f}") for one in found)
    csv.writer(text, lineterminator="\n").writerows([("gpu", "offer", "gpu_count", "usd_per_instance_hour"), *rows])
    return text.getvalue()


def _table(found: Sequence[Listing]) -> Table:
    figures = (Column(name, justify="right") for name in ("Per GPU-hour", "Per hour", "Regions"))
    table = Table("--rent", Column("Offer", overflow="fold"), *figures, box=box.SIMPLE_HEAD)
    for one in found:
        prices = dollars(one.usd_per_gpu_hour), dollars(one.usd_per_hour)
        table.add_row(f"{one.gpu}:{one.gpus}", one.offer, *prices, str(len(one.regions)))
    return table
