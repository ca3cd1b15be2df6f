"""Rent one machine for a sweep, keep it alive with a heartbeat, and release it."""

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..control.inventory import Host, Overrides
from ..control.login import Login, NoContactError
from ..plugins.plugin_utils.files import locked
from ..plugins.plugin_utils.text import dollars
from ..sweep import heartbeat
from ..sweep.handle import HostFailedError, HostHandle
from ..sweep.invocation import Invocation
from . import expiry, leases, releasing, rented_hosts, skypilot
from .choice import Wish
from .leases import Lease
from .listings import Listing
from .providers import PROVIDERS
from .site import Site
from .skypilot import SkyPilot, SkyPilotError

NO_HEARTBEAT = "The heartbeat does not get through ({error}). Unless it does, the machine will end itself."


@dataclass
class Rental:
    wish: Wish
    host: Host  # as planned, without an address
    listings: Sequence[Listing]  # in the order to try them
    overrides: Overrides
    disk_gb: int = 0
    site: Site | None = None  # that it shares with the other machines of a team
    lease: Lease | None = None  # while it is open
    _was_launching: bool = False
    _login: Login | None = None
    _held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _released: threading.Event = field(default_factory=threading.Event)

    def rent(self, handle: HostHandle, invocation: Invocation, results: Path, idle_timeout_s: float) -> Host:
        """Try each listing in turn, and return the machine once it is up. If this raises, `release` must follow."""

        def left_s() -> float:
            return expiry.seconds(idle_timeout_s, invocation.seconds_left)

        def must_end() -> bool:
            return invocation.interrupted.is_set() or invocation.seconds_left <= 0

        refusals = []
        untried = list(self.listings)
        while untried := self._possible(untried):
            listing = untried.pop(0)
            if must_end():
                raise HostFailedError("The budget ran out before the machine was rented.")
            sky = SkyPilot(PROVIDERS[listing.provider])
            handle.meter.usd_per_hour = listing.usd_per_hour
            lease = self._open_lease(listing, results)
            handle.say(f"Renting {lease.name} at {listing.provider}, for {dollars(listing.usd_per_hour)} an hour.")
            try:
                access = sky.launch(lease, skypilot.task(listing, self.disk_gb, expiry.job(left_s())), must_end)
            except SkyPilotError as error:
                refusals.append(self._refusal(error, listing, sky, lease))
                if not self._close(handle):
                    raise HostFailedError(refusals[-1]) from None
                handle.meter.usd_per_hour = None
                continue
            self._was_launching = False
            if self.site and not self.site.settle(listing.provider, access.region):
                handle.say(f"It came up in {access.region}, apart from its team, so it is exchanged for one there.")
                if not self._close(handle):
                    raise HostFailedError("The machine is not in its team's region.")
                untried = list(self.listings)
                continue
            variables = rented_hosts.connection(access, lease.folder)
            (host,) = rented_hosts.load(lease.folder, {self.wish.host: listing}, self.overrides, variables).values()
            self._login = host.login
            heartbeat.repeat(
                host.login, lambda: expiry.renewal(left_s()), idle_timeout_s, self._released, handle.say, NO_HEARTBEAT
            )
            handle.say(f"It is up at {access.address}, and ends itself if it hears nothing for {idle_timeout_s} s.")
            return host
        raise HostFailedError("\n".join([f"No {self.wish} could be rented.", *refusals]))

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
                self._login.run(expiry.renewal(0), heartbeat.TIMEOUT_S)
        return is_gone

    def was_released_elsewhere(self) -> bool:
        return self.lease is not None and not self.lease.folder.exists()

    def _close(self, handle: HostHandle) -> bool:
        """Stop the heartbeat and end the lease. Return whether no lease is left open."""
        self._released.set()
        with self._held:
            if self.lease and releasing.release(self.lease, handle.say, was_launching=self._was_launching):
                self.lease = None
        return not self.lease

    def _open_lease(self, listing: Listing, results: Path) -> Lease:
        """Lock and store a new lease, before its machine is asked for."""
        lease = Lease.new(listing.provider, listing.regions, self.wish.host, results, listing.usd_per_hour)
        lease.folder.mkdir(0o700, parents=True)
        self._held.enter_context(locked(lease.lock))
        leases.enter(lease)
        self.lease = lease
        self._was_launching = True
        self._released = threading.Event()
        return lease

    def _possible(self, listings: list[Listing]) -> list[Listing]:
        """Keep the listings in the regions that the machine's team can still use."""
        return self.site.narrowed(listings) if self.site else listings

    def _refusal(self, error: SkyPilotError, listing: Listing, sky: SkyPilot, lease: Lease) -> str:
        """Return why the provider refused this listing, so that the next can be tried.

        Any other failure is raised, because a further machine could fail the same way and be paid for in vain.
        """
        if error.problem == "key":
            leases.close(lease)  # nothing was asked for
            self.lease = None
            return (
                f"{listing.provider} refuses your key, or does not answer. To give another, {sky.provider.key_advice}."
            )
        if error.problem == "unavailable":
            self._was_launching = False
            return (
                f"{listing.offer} is sold out in every region, or your account may not rent it. Try again later."
                f" SkyPilot's log has the provider's answers: {sky.log(lease)}"
            )
        if error.problem == "cancelled":
            raise HostFailedError("The budget ran out while the machine was starting.")
        raise HostFailedError(f"SkyPilot could not start the machine: {error}. Its log is {sky.log(lease)}")
