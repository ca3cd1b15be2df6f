"""How hosts come together as a team. Each host asks in turn, and a head books the hosts that are waiting for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..planning.plan import Helpers, PlannedCell
from . import next_step
from .next_step import Booking, Finish, Measure, Member, Progress

POLL_S = 0.5  # between the questions of a host that waits
BEGUN = "begun"  # the first stage of a booking


@dataclass(frozen=True)
class Assist:
    """Serve this host's part of another's job."""

    booking: Booking


@dataclass(frozen=True)
class Wait:
    reason: str
    is_serving: bool = False  # for a team, whose head measures


@dataclass(frozen=True)
class Abandon:
    """Too few hosts are left for a step."""

    step: Measure
    reason: str


def decide(
    host: str, cells: Sequence[PlannedCell], progress: Progress, booking_id: str
) -> Measure | Assist | Wait | Abandon | Finish:
    """Decide what a host does next.

    A host waits only for hosts that are on their way, unless it has nothing else to do. A team that it forms gets
    `booking_id`.
    """
    if booked := as_booked(host, progress.bookings):
        return booked
    hosts = _Hosts(host, progress)
    own = [(step, step.cell.helpers) for step in next_step.queue(cells, progress) if step.cell.helpers]
    for step, helpers in own:
        left, free = hosts.working(helpers), hosts.in_state(helpers, "free")
        if len(left) < helpers.count:
            gone = ", ".join(name for name in helpers.hosts if name not in left)
            return Abandon(step, f"Its team is incomplete without {gone}. Run again to resume.")
        if len(free) >= helpers.count and hosts.may_lead(step.cell.claim):
            return replace(step, booking=Booking(booking_id, step.id, [host, *free[: helpers.count]]))
    awaited = dict(hosts.awaited({step.cell.claim: helpers for step, helpers in own}))
    alone = next_step.next_step(cells, progress)
    if soon := [names for names, is_soon in awaited.items() if is_soon]:
        return Wait(f"waiting for {soon[0]}")
    return Wait(f"waiting for {next(iter(awaited))}") if awaited and isinstance(alone, Finish) else alone


def as_booked(host: str, bookings: Sequence[Booking]) -> Assist | Wait | None:
    """Return what a host does in another's team."""
    booking = next((one for one in bookings if host in one.hosts[1:]), None)
    if not booking:
        return None
    has_begun = host in booking.reached.get(BEGUN, ())
    return Wait(f"in the team of {booking.hosts[0]}", is_serving=True) if has_begun else Assist(booking)


def wants(cells: Sequence[PlannedCell], progress: Progress) -> dict[str, Helpers]:
    """Return what a host tells the others."""
    return {step.cell.claim: step.cell.helpers for step in next_step.queue(cells, progress) if step.cell.helpers}


def most_steps(cells: Sequence[PlannedCell]) -> int:
    """Return how often a host may have to ask what to do.

    A helper waits for its head's runs in the question that follows its own part. It plans the head's cells before the
    head is probed, which may give them other layouts.
    """
    return sum(2 * next_step.most_steps(cell) if cell.helpers else next_step.most_steps(cell) for cell in cells)


def is_stranded(host: str, cells: Sequence[PlannedCell], progress: Progress) -> bool:
    """Return whether all that a host has left needs a team that can no longer be formed."""
    hosts, left = _Hosts(host, progress), [step.cell.helpers for step in next_step.queue(cells, progress)]
    is_hopeless = all(helpers and len(hosts.working(helpers)) < helpers.count for helpers in left)
    return bool(left) and is_hopeless and not any(hosts.awaited({}))


@dataclass(frozen=True)
class _Hosts:
    """The other hosts, as `me` sees them."""

    me: str
    progress: Progress

    @property
    def _peers(self) -> dict[str, Member]:
        return {name: peer for name, peer in self.progress.peers.items() if peer.working}

    def _booking_of(self, host: str) -> Booking | None:
        return next((booking for booking in self.progress.bookings if host in booking.hosts), None)

    def working(self, helpers: Helpers) -> list[str]:
        return [name for name in helpers.hosts if name in self._peers]

    def in_state(self, helpers: Helpers, *states: str) -> list[str]:
        unbooked = (name for name in self.working(helpers) if not self._booking_of(name))
        return [name for name in unbooked if self._peers[name].state in states]

    def may_lead(self, claim: str) -> bool:
        """Return whether this host may lead a cell's team.

        The first by name leads, so that a sweep which resumes finds each host in its old place.
        """
        rivals = (name for name, peer in self._peers.items() if claim in peer.wants and peer.state == "free")
        return all(name > self.me or self._booking_of(name) for name in rivals)

    def _is_covered(self, claim: str) -> bool:
        """Return whether a team that stands now can go on to a cell."""
        teams = ((self._peers.get(head), rest) for head, *rest in (one.hosts for one in self.progress.bookings))
        wanted = ((head.wants[claim], rest) for head, rest in teams if head and claim in head.wants)
        return any(len(set(rest) & set(helpers.hosts)) >= helpers.count for helpers, rest in wanted)

    def awaited(self, own: dict[str, Helpers]) -> Iterator[tuple[str, bool]]:
        """Yield, for each cell that may need this host, the hosts to wait for and whether they are on their way."""
        for claim, helpers in own.items():
            coming = self.in_state(helpers, "new", "free")
            if len(coming) >= helpers.count or not self._is_covered(claim):
                yield ", ".join(self.working(helpers)), len(coming) >= helpers.count
        for name, peer in self._peers.items():
            for claim, helpers in peer.wants.items():
                is_open = self.progress.taken.get(claim, name) == name and claim not in self.progress.me.outcomes
                if self.me in helpers.hosts and claim not in own and is_open and not self._is_covered(claim):
                    yield name, peer.state != "busy" and not self._booking_of(name)
