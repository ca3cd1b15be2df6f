"""Rent one machine for a sweep, keep it alive with a heartbeat, and release it."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..control.inventory import Host, Overrides
from ..control.login import Login, NoContactError
from ..plugins.plugin_utils.files import locked
from ..plugins.plugin_utils.text import dollars
from ..sweep import heartbeat
from ..sweep.handle import HostFailedError, HostHandle
from ..sweep.invocation import Invocation
from . import choice, first_boot, leases, releasing, rented_hosts
from .bridge.messages import Machine, Reply
from .choice import Wish
from .leases import Lease
from .listings import Listing
from .providers import PROVIDERS
from .site import Site
from .skypilot import Order, SkyPilot

BOOT_S = 900  # from when the provider calls a machine running, until its timer must have answered
BOOT_POLL_S = 2
NO_HEARTBEAT = "The heartbeat does not get through ({error}). Unless it does, the machine will end itself."


@dataclass
class Rental:
    wish: Wish
    host: Host  # as planned, without an address
    listings: Sequence[Listing]  # in the order to try them
    overrides: Overrides
    price_cap: float | None = None  # per GPU-hour
    disk_gb: int = 0
    least_s: float = 0  # that a new machine needs for its first run
    site: Site | None = None  # that it shares with the other machines of a team
    lease: Lease | None = None  # while it is open
    _tried: list[tuple[Listing, str]] = field(default_factory=list)  # the machines so far, with their regions
    _was_launching: bool = False
    _login: Login | None = None
    _held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _released: threading.Event = field(default_factory=threading.Event)

    def rent(self, handle: HostHandle, invocation: Invocation, results: Path, idle_timeout_s: float) -> Host:
        """Try each listing in turn, and return the machine once it is up. If this raises, `release` must follow."""
        refusal = "Its team is in a region that has no offer for it."
        unavailable: set[str] = set()  # offers, and the providers that refuse the key
        listing = self._next(unavailable)
        while listing:
            handle.meter.change_price(listing.usd_per_hour)
            if invocation.must_end() or not self.can_exchange(invocation):
                raise HostFailedError(f"Too little of the budget is left to rent {self.wish}.")
            outcome = self._try(listing, handle, invocation, results, idle_timeout_s)
            if isinstance(outcome, Host):
                return outcome
            refusal = _refusal(outcome, listing)
            if outcome.problem in ("key", "unavailable"):
                unavailable.add(listing.provider if outcome.problem == "key" else listing.offer)
                handle.meter.usd_per_hour, self._was_launching = None, False
            listing = self._next(unavailable) if self._close(handle) else None
            if listing:
                handle.say(refusal, "yellow")
        raise HostFailedError(f"No {self.wish} could be rented. {refusal}")

    def can_exchange(self, invocation: Invocation) -> bool:
        """Return whether another machine may follow those that have failed, and could make a run within the budget."""
        return not self._tried or (self._next(set()) is not None and invocation.seconds_left > self.least_s)

    def expected(self) -> Host:
        """Return the host at the offer that it will be rented at. Its team may be in another region than planned."""
        possible = self.site.narrowed(self.listings) if self.site else []
        return rented_hosts.on_terms(self.host, possible[0]) if possible else self.host

    def release(self, handle: HostHandle) -> bool:
        """Release the machine, and return whether it is gone. If that is not confirmed, tell it to end itself."""
        lease = self.lease
        is_gone = self._close(handle)
        if lease and is_gone:
            handle.say(f"Released: {lease.provider} lists no {lease.name}.")
        elif lease and self._login:
            with contextlib.suppress(NoContactError):
                self._login.run(first_boot.renewal(0), heartbeat.TIMEOUT_S)
        return is_gone

    def provider_answers(self) -> bool:
        return self.lease is not None and SkyPilot(PROVIDERS[self.lease.provider]).answers(self.lease)

    def was_released_elsewhere(self) -> bool:
        return self.lease is not None and not self.lease.folder.exists()

    def _next(self, unavailable: set[str]) -> Listing | None:
        possible = self.site.narrowed(self.listings) if self.site else self.listings
        left = [one for one in possible if unavailable.isdisjoint((one.offer, one.provider))]
        return choice.next_listing(left, self._tried)

    def _try(
        self, listing: Listing, handle: HostHandle, invocation: Invocation, results: Path, idle_timeout_s: float
    ) -> Host | Reply:
        """Return the machine once its timer answers, or else why there is none to use."""

        def left_s() -> float:
            return heartbeat.allowance_s(idle_timeout_s, invocation.seconds_left)

        sky, lease = SkyPilot(PROVIDERS[listing.provider]), self._open_lease(listing, results)
        handle.say(f"Renting {lease.name} at {listing.provider}, for {dollars(listing.usd_per_hour)} an hour.")
        most = self.price_cap and self.price_cap * listing.gpus
        reply = sky.launch(
            lease, Order(listing.instance, self.disk_gb, bool(self.site), most, left_s()), invocation.must_end
        )
        if reply.problem == "cancelled":
            raise HostFailedError("The budget ran out while the machine was starting.")
        if not reply.machine:
            if reply.problem == "error":
                self._tried.append((listing, ""))
            return reply
        machine, self._was_launching = reply.machine, False
        handle.meter.usd_per_hour = usd_per_hour = machine.usd_per_hour or listing.usd_per_hour
        if not reply.problem and self.site and not self.site.settle(listing.provider, machine.region):
            return Reply("dead", [f"it is in {machine.region}, apart from its team"])
        self._tried.append((listing, machine.region))
        if reply.problem:
            return reply
        leases.enter(replace(lease, usd_per_hour=usd_per_hour))
        charged = _charged(listing, machine, handle.say)
        variables = rented_hosts.connection(machine, sky.provider.login, sky.ssh_key, lease.folder)
        (host,) = rented_hosts.load(lease.folder, {self.wish.host: charged}, self.overrides, variables).values()
        self._login = host.login
        if problem := _wait_for_timer(host.login, lambda: first_boot.first_renewal(sky.provider, left_s()), invocation):
            return Reply("dead", [problem])
        heartbeat.repeat(
            host.login, lambda: first_boot.renewal(left_s()), idle_timeout_s, self._released, handle.say, NO_HEARTBEAT
        )
        handle.say(f"It is up at {machine.address}, and ends itself if it hears nothing for {idle_timeout_s} s.")
        return host

    def _close(self, handle: HostHandle) -> bool:
        """Stop the heartbeat and end the lease. Return whether no lease is left open."""
        self._released.set()
        with self._held:
            if self.lease and releasing.release(self.lease, handle.say, was_launching=self._was_launching):
                self.lease, self._login = None, None
        return not self.lease

    def _open_lease(self, listing: Listing, results: Path) -> Lease:
        """Lock and store a new lease, before its machine is asked for."""
        lease = Lease.new(listing.provider, listing.regions, self.wish.host, results, listing.usd_per_hour)
        lease.folder.mkdir(0o700, parents=True)
        self._held.enter_context(locked(lease.lock))
        lease.asked_in.touch()
        leases.enter(lease)
        self.lease = lease
        self._was_launching = True
        self._released = threading.Event()
        return lease


def _charged(listing: Listing, machine: Machine, say: Callable[[str, str], None]) -> Listing:
    """Return the listing at the price that the provider told at the launch."""
    usd = round(machine.usd_per_hour or listing.usd_per_hour, 4)
    if not machine.usd_per_hour:
        say(f"{listing.provider} did not tell its price, so {dollars(usd)} an hour is assumed.", "yellow")
    elif usd != listing.usd_per_hour:
        say(f"{listing.provider} charges {dollars(usd)} an hour, and not its list price.", "")
    return replace(listing, usd_per_hour=usd)


def _wait_for_timer(login: Login, renewal: Callable[[], str], invocation: Invocation) -> str:
    """Return "" once the machine's timer has taken a heartbeat, or else why it has not."""
    deadline = time.monotonic() + BOOT_S
    while not invocation.must_end():
        try:
            if first_boot.RENEWED in login.run(renewal(), heartbeat.TIMEOUT_S):
                return ""
            problem = "its first boot has not set it up to end itself safely"
        except NoContactError as error:
            problem = f"it does not answer SSH ({error})"
        if time.monotonic() > deadline:
            return problem
        time.sleep(BOOT_POLL_S)
    raise HostFailedError("The budget ran out while the machine was starting.")


def _refusal(reply: Reply, listing: Listing) -> str:
    provider, said = PROVIDERS[listing.provider], "; ".join(reply.said)
    if reply.problem == "key":
        return f"{provider.name} refuses your key, or does not answer: {said}. To give another, {provider.key_advice}."
    if reply.problem == "unavailable":
        return f"{listing.offer} cannot be had. {said}."
    if reply.problem == "dead":
        return f"The machine of {listing.offer} is of no use: {said}."
    return f"SkyPilot could not start {listing.offer}: {said}. Its logs are in {SkyPilot(provider).home}."
