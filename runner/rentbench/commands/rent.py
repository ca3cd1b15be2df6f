"""--rent before anything is rented: which machines, at what cost, and whether the user agrees."""

import math
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..analysis.pricing.tariffs import Tariff
from ..control.inventory import Host, Overrides
from ..plugins.plugin_utils.config.offers import gpu_of, name_of
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.hardware import containers
from ..plugins.plugin_utils.planning import estimate
from ..plugins.plugin_utils.planning.plan import PlannedCell, refuse_unworkable
from ..plugins.plugin_utils.scheduling import orders
from ..plugins.plugin_utils.scheduling.budget import Need
from ..plugins.plugin_utils.scheduling.host_plan import HostPlan
from ..plugins.plugin_utils.text import dollars
from ..renting import choice, installation, leases, listings, providers, rented_hosts
from ..renting.listings import Listing
from ..renting.rental import Rental
from ..renting.site import Site
from ..sweep import last_copy
from .plan import HostGroup, print_json, show
from .release import release_all

SYSTEM_GB = 100  # the system, caches and logs
VLLM_GB = 15
MOST_NAMED = 3  # of the offers to fall back on
_ENDS_WITH = {
    "shutdown": "by shutting down, and gets no key",
    "account key": "with your key, which only root can read there",
    "token": "with the service account rentbench-timer, which is made in its project",
    "own key": "with a key of its own",
}


@dataclass(frozen=True)
class RentFlags:
    rent: Sequence[str]
    provider: str | None
    max_price: str | None


def rentals(flags: RentFlags, overrides: Overrides, others: Sequence[Host], *, needs_key: bool) -> list[Rental]:
    """One for each --rent. A plan needs no account, but keeps to the providers that a run would use, if it can."""
    wishes, cap = choice.wishes(flags.rent), choice.price_cap(flags.max_price)
    if "rentbench_study" not in overrides.variables:
        raise InputError("--rent needs a study. Name one, as in `rentbench plan datacenter --rent h100:8`.")
    if overrides.prices and not others:
        raise InputError("A rented machine has its provider's price, so leave --price out. --max-price sets a limit.")
    taken = sorted({wish.host for wish in wishes} & {host.name for host in others})
    if taken:
        raise InputError(f"The inventory has a host {taken[0]}, which is the name of a rented machine. Rename it.")
    sellers = providers.to_rent_from(flags.provider, needs_key=needs_key)
    listed = listings.current(sellers)
    options = {wish.host: choice.candidates(wish, listed, cap) for wish in wishes}
    with tempfile.TemporaryDirectory(prefix="rentbench-") as scratch:
        hosts = rented_hosts.load(Path(scratch), {name: found[0] for name, found in options.items()}, overrides, {})
    results = {"rentbench_results": str((others[0] if others else hosts[wishes[0].host]).sweep().results.folder)}
    overrides = replace(overrides, variables=overrides.variables | results)
    first = [
        Rental(wish, replace(host, overrides=host.overrides | results), options[wish.host], overrides, cap)
        for wish, host in zip(wishes, (hosts[wish.host] for wish in wishes), strict=True)
    ]
    resumed = [replace(one, listings=_for_resuming(one.host, _able(one))) for one in together(others, first)[1]]
    placed = (replace(one, host=rented_hosts.on_terms(one.host, one.listings[0])) for one in _on_one_site(resumed))
    return [_with_needs(one) for one in together(others, list(placed))[1]]


def _able(rental: Rental) -> list[Listing]:
    """Return the listings that can run the study's images, which leaves out the providers that rent containers."""
    image = next((cell.job.settings.image for cell in _remaining(rental.host.sweep()) if cell.job.settings.image), "")
    able = [one for one in rental.listings if not (image and providers.PROVIDERS[one.provider].rents_containers)]
    if not able:
        raise InputError(
            f"--rent {rental.wish}: {rental.listings[0].provider} rents containers, which cannot run the image {image}."
            " Choose another provider. Or start a Pod from that image yourself, give it with -i, and set engine_python"
            " to its Python in place of the image."
        )
    return able


def _with_needs(rental: Rental) -> Rental:
    plan = rental.host.sweep()
    jobs = [cell.job for cell in _remaining(plan) if estimate.is_possible(cell.job)]
    to_first_run = (estimate.pulling([job]).low + Need.of(job).first for job in jobs)
    least_s = estimate.provisioning("cuda").low + min(to_first_run, default=0)
    return replace(rental, disk_gb=disk_gb(plan.served), least_s=least_s)


def together(hosts: Sequence[Host], planned: Sequence[Rental]) -> tuple[list[Host], list[Rental]]:
    """Each is told of all the others."""
    everyone = [*hosts, *(one.host for one in planned)]
    return [host.among(everyone) for host in hosts], [replace(one, host=one.host.among(everyone)) for one in planned]


def _on_one_site(planned: Sequence[Rental]) -> list[Rental]:
    """Machines that form a team need one private network."""
    in_team = [one for one in planned if any(cell.helpers for cell in one.host.sweep().to_serve())]
    site = Site.for_all({str(one.wish): one.listings for one in in_team}) if in_team else None
    return [
        replace(one, site=site, listings=site.narrowed(one.listings)) if site and one in in_team else one
        for one in planned
    ]


def _for_resuming(host: Host, options: Sequence[Listing]) -> list[Listing]:
    """Of the offers that the results folder has runs of, those with cells left."""
    records = [run.record for run in host.sweep().results.measured().values()]
    paid = {offer for record in records for offer in Tariff.of(record, {}).offers}
    usable = choice.resumed(options, {name_of(offer) for offer in paid if gpu_of(offer) == options[0].gpu})
    unfinished = [one for one in usable if len(usable) > 1 and _remaining(rented_hosts.on_terms(host, one).sweep())]
    return unfinished or usable


def _remaining(plan: HostPlan) -> list[PlannedCell]:
    return HostGroup(plan, []).resumed.to_serve()


def disk_gb(cells: Sequence[PlannedCell]) -> int:
    """The next model is downloaded while one is measured, and earlier ones make room for it."""
    jobs = [cell.job for cell in cells if cell.fits]
    largest = sorted(download.size_gb for download in {job.download for job in jobs})[-2:]
    needs = orders.provisioning(cells, [])
    engines_gb = VLLM_GB * len(needs.vllm_versions) + containers.IMAGE_DISK_GB * len(needs.images)
    return math.ceil(SYSTEM_GB + engines_gb + sum(largest))


def needed(planned: Sequence[Rental]) -> list[Rental]:
    """Those with a cell to measure. Machines of one kind share their cells."""
    kept: list[Rental] = []
    for rental in planned:
        plan = rental.host.sweep()
        refuse_unworkable(plan.served)
        left = _remaining(plan)
        if folders := [cell.job.model.id for cell in left if cell.job.model.is_folder]:
            raise InputError(
                f"--rent {rental.wish}: a new machine does not have the folder {folders[0]}. Nothing is rented. Give"
                " the model's Hub id, or copy the folder to a machine of your own and give that with -i."
            )
        if sum(plan.places_in(cell) for cell in left) > sum(other.listings == rental.listings for other in kept):
            kept.append(rental)
        else:
            print(f"{rental.wish.host} is not rented, since no cell is left for it.")
    return kept


def describe(planned: Sequence[Rental]) -> list[str]:
    lines = []
    for rental in planned:
        first, *others = (f"{one.offer} at {dollars(one.usd_per_hour)} an hour" for one in rental.listings)
        if len(others) > MOST_NAMED:
            others[MOST_NAMED - 1 :] = [f"{len(others) - MOST_NAMED + 1} more, up to {others[-1]}"]
        fallback = f" If that is sold out: {', then '.join(others)}." if others else ""
        lines.append(f"To rent {rental.wish}, with {rental.disk_gb} GB of disk: {first}.{fallback}")
    return lines


def show_plan(flags: RentFlags, overrides: Overrides, others: Sequence[Host], *, as_json: bool) -> None:
    planned = rentals(flags, overrides, others, needs_key=False)
    others, planned = together(others, planned)
    (print_json if as_json else show)([host.sweep() for host in (*others, *(one.host for one in planned))])
    for line in [] if as_json else describe(planned):
        print(line)
    for line in leases.reminders():
        print(line, file=sys.stderr)


def agree(planned: Sequence[Rental], budget_usd: float, *, yes: bool) -> bool:
    """Show the cost and ask. Whatever can fail before a machine bills is done here."""
    least = sum(rental.listings[0].usd_per_hour * rental.least_s / 3600 for rental in planned)
    if budget_usd < least:
        raise InputError(
            f"--budget {budget_usd:g} would run out before each machine has made one run, which takes at least"
            f" {dollars(least)}. Nothing is rented. Raise it, or rent less."
        )
    for program in ("ssh", "ssh-keygen"):
        if not shutil.which(program):
            raise InputError(f"--rent needs {program} on this computer. Install it, and run the same command again.")
    if full := last_copy.full_disk(planned[0].host.sweep().results.folder):
        raise InputError(f"The disk of {full} has no room for results. Nothing is rented. Free some room.")
    rate = sum(rental.listings[0].usd_per_hour for rental in planned)
    print("", *leases.reminders(), *describe(planned), sep="\n")
    print(f"That is {dollars(rate)} an hour at list prices, within a budget of {dollars(budget_usd)}.")
    for name in sorted({one.provider for rental in planned for one in rental.listings}):
        print(f"At {name}, a machine can end itself {_ENDS_WITH[providers.PROVIDERS[name].ends_with]}.")
    if not (yes or _asks("Rent? [y/N] ")):
        print("Nothing is rented.")
        return False
    installation.python()
    return True


def _asks(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        raise InputError("Nobody answered, so nothing is rented. To rent without being asked, add --yes.") from None


def release_leftovers(results: Path) -> bool:
    """The machines of a runner that died. Whether they are all gone."""
    return release_all([lease for lease in leases.read(results)[0] if not lease.in_use])
