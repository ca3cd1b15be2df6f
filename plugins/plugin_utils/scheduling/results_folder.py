"""A results folder on the controller: its records, its prices, and which sweep and host is at work on what."""

import json
import os
import socket
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, StrictFloat, StrictInt

from ..config import price_edits
from ..errors import InputError
from ..files import locked, read_json, write_json
from ..planning.method import CURRENT, FIRST, METHODS, Method
from ..planning.wanted import WantedCell
from ..protocol import wire
from ..records import keys, notes, run_folder
from ..records.record import Setup
from ..records.run_folder import StoredRun
from ..records.trial import Trial
from .next_step import Booking, Failure, Member, Progress


def process_identity(pid: int) -> str | None:
    """A name for a living process that a later one with the same id will not have."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return None
    except PermissionError:
        pass  # alive, and someone else's
    stat = Path(f"/proc/{pid}/stat")
    state, *fields = stat.read_text().rpartition(")")[2].split() if stat.exists() else ["R"]
    return None if state == "Z" else f"{pid}@{socket.gethostname()}:{fields[18] if fields else ''}"


class _Holder(BaseModel):
    host: str
    owner: str | None  # the process whose invocation took the cell; None once it is given back
    by_team: bool = False  # never given back, since the same machines would only fail it again


class _Price(BaseModel):
    price: StrictFloat
    owner: str | None


class _State(BaseModel):
    """The form of sweep.json."""

    id: str = ""
    method: StrictInt = FIRST.number
    pid: StrictInt = 0
    owner: str | None = None
    prices: dict[str, _Price] = {}  # by offer
    quoted: dict[str, StrictFloat] = {}  # the study's prices for offers that no host has
    cells: dict[str, _Holder] = {}  # by claim
    latest: dict[str, str] = {}  # the claim that each host took last
    tried: dict[str, dict[str, Failure | None]] = {}  # by host and step
    hosts: dict[str, Member] = {}
    bookings: dict[str, Booking] = {}  # by head


def _give_back(state: dict[str, Any], host: str, is_given: Callable[[str], bool]) -> None:
    for claim, holder in state.get("cells", {}).items():
        if holder["host"] == host and is_given(claim) and not holder.get("by_team"):
            holder["owner"] = None


def _bookings(state: dict[str, Any]) -> list[Booking]:
    return [wire.decode(Booking, booking) for booking in state.get("bookings", {}).values()]


def _booked(state: dict[str, Any], booking_id: str) -> list[dict[str, Any]]:
    return [booking for booking in state.get("bookings", {}).values() if booking["id"] == booking_id]


@dataclass(frozen=True)
class ResultsFolder:
    folder: Path

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    @property
    def probes(self) -> Path:
        return self.folder / run_folder.PROBES

    def parent_of(self, record: str) -> Path:
        return self.probes if record.startswith(keys.LOAD_PROBE) else self.runs

    def record_folders(self) -> list[Path]:
        """Of every run and load probe."""
        return [parent / name for parent in (self.runs, self.probes) for name in run_folder.names(parent)]

    def host_folder(self, host: str) -> Path:
        return self.folder / "hosts" / host.replace("/", "_")

    def _read_state(self) -> dict[str, Any]:
        path = self.folder / "sweep.json"
        try:
            state: dict[str, Any] = read_json(path, {})
            _State.model_validate(state)
        except ValueError:
            raise InputError(f"{path} is damaged. Delete it, and run again: the runs are kept.") from None
        return state

    @contextmanager
    def _state(self) -> Iterator[dict[str, Any]]:
        """sweep.json, which only one process or thread changes at a time."""
        with locked(self.folder / ".lock"):
            state = self._read_state()
            before = json.dumps(state)
            yield state
            if json.dumps(state) != before:
                write_json(self.folder / "sweep.json", state)

    def method(self) -> Method:
        """The method that the folder was begun with. A host may hold its first runs, so sweep.json speaks first."""
        if "id" in (state := self._read_state()):
            number = state.get("method", FIRST.number)
        else:
            number = min((run.record.method for run in self.measured().values()), default=CURRENT.number)
        if number not in METHODS:
            raise InputError(f"A later rentbench began {self.folder}. Upgrade, or choose another results folder.")
        return METHODS[number]

    def acquire(self, pid: int, known_id: str = "") -> str:
        """Hold the folder for as long as a process lives. Returns the sweep's id, by which hosts keep its records."""
        with self._state() as state:
            holder = state.get("owner")
            if holder and state.get("pid", pid) != pid and process_identity(state["pid"]) == holder:
                raise InputError(
                    f"Another sweep (process {state['pid']}) is writing to {self.folder}."
                    " Wait for it, or choose another results folder."
                )
            if holder != process_identity(pid):
                state.pop("hosts", None)
                state.pop("bookings", None)
            state.update(method=self.method().number, pid=pid, owner=process_identity(pid))
            return str(state.setdefault("id", known_id or uuid.uuid4().hex[:12]))

    def measured(self) -> dict[str, StoredRun]:
        """The sweep's runs and load probes."""
        return run_folder.read_measured(self.runs) | run_folder.read_measured(self.probes)

    def progress(self, host: str) -> Progress:
        state = self._read_state()
        claims = state.get("cells", {})
        held = (claim for claim, holder in claims.items() if holder["owner"] == state.get("owner"))
        latest, tried = state.get("latest", {}), state.get("tried", {}).get(host, {})
        members = {name: wire.decode(Member, member) for name, member in state.get("hosts", {}).items()}
        return Progress(
            trials=[Trial.of(name, run) for name, run in self.measured().items()],
            tried={job: failure and Failure(**failure) for job, failure in tried.items()},
            taken={claim: claims[claim]["host"] for claim in held if claims[claim]["host"] != host},
            resumed=latest.get(host),
            resumed_elsewhere=frozenset(claim for other, claim in latest.items() if other != host),
            me=members.pop(host, Member()),
            peers=members,
            bookings=_bookings(state),
        )

    def take(self, claim: str, host: str, *, by_team: bool = False) -> bool:
        """Whether a cell is this host's to measure. Hosts with the same plan share it: first come, first served."""
        with self._state() as state:
            claims, mine = state.setdefault("cells", {}), {"host": host, "owner": state.get("owner")}
            mine |= {"by_team": True} if by_team else {}
            if claim not in claims or claims[claim]["owner"] != mine["owner"]:
                claims[claim] = mine
                state.setdefault("latest", {})[host] = claim
            return bool(claims[claim] == mine)

    def join(self, host: str, member: Member) -> None:
        """A host begins an invocation with nothing tried."""
        with self._state() as state:
            state.get("tried", {}).pop(host, None)
            state.setdefault("hosts", {})[host] = asdict(member)

    def note_member(self, host: str, member: Member) -> None:
        with self._state() as state:
            state.setdefault("hosts", {})[host] = asdict(member)
            _give_back(state, host, lambda claim: member.outcomes.get(claim) is False)

    def leave(self, host: str) -> None:
        """A host that is lost gives back every cell that it has not answered."""
        with self._state() as state:
            member = state.setdefault("hosts", {}).setdefault(host, asdict(Member()))
            member["working"] = False
            _give_back(state, host, lambda claim: not member["outcomes"].get(claim))
            for booking in (one for one in state.get("bookings", {}).values() if host in one["hosts"]):
                booking["problem"] = booking["problem"] or f"Host {host} has left the sweep."
            state.get("bookings", {}).pop(host, None)

    def book(self, head: str, booking: Booking | None) -> None:
        """With None, the head's team is dissolved."""
        with self._state() as state:
            if booking:
                state.setdefault("bookings", {})[head] = asdict(booking)
            else:
                state.get("bookings", {}).pop(head, None)

    def bookings(self) -> list[Booking]:
        return _bookings(self._read_state())

    def booking(self, booking_id: str) -> Booking:
        """Raises if the team cannot go on."""
        found = next((one for one in self.bookings() if one.id == booking_id), None)
        if found is None or found.problem:
            raise InputError(found.problem if found else "The head of the team has ended this job.")
        return found

    def reach(self, booking_id: str, host: str, stage: str) -> None:
        with self._state() as state:
            for booking in _booked(state, booking_id):
                booking["reached"][stage] = sorted({*booking["reached"].get(stage, ()), host})

    def break_team(self, booking_id: str, problem: str) -> None:
        with self._state() as state:
            for booking in _booked(state, booking_id):
                booking["problem"] = booking["problem"] or problem

    def note_tried(self, host: str, step_id: str, failure: Failure | None = None) -> None:
        with self._state() as state:
            state.setdefault("tried", {}).setdefault(host, {})[step_id] = failure and asdict(failure)

    def add_prices(self, prices: Mapping[str, float], *, replace: bool = False) -> None:
        """List the offers that prices.yml lacks. The user's edits stand, unless `replace` is set."""
        with self._state():
            price_edits.add_prices(self.folder / "prices.yml", prices, replace=replace)

    def price_in_force(self, gpu: str, price: float) -> None:
        """A price that has changed since the last sweep replaces the listed one. Otherwise the user's edits stand."""
        with self._state() as state:
            last = state.setdefault("prices", {}).get(gpu, {})
            if last.get("owner") == state["owner"] and last["price"] != price:
                raise InputError(
                    f"Hosts of type {gpu} have two prices, {last['price']:g} and {price:g}, and share their cells."
                    " Give them one price, or give each its own rentbench_offer."
                )
            state["prices"][gpu] = {"price": price, "owner": state["owner"]}
        self.add_prices({gpu: price}, replace=last.get("price") != price)

    def quote(self, prices: Mapping[str, float]) -> None:
        """List the prices of further offers, by the same rule. A host's own price for an offer goes first."""
        with self._state() as state:
            known = state.get("quoted", {})
            changed = {offer: usd for offer, usd in prices.items() if known.get(offer) != usd}
            if changed := {offer: usd for offer, usd in changed.items() if offer not in state.get("prices", {})}:
                state["quoted"] = known | changed
                price_edits.add_prices(self.folder / "prices.yml", changed, replace=True)

    def change_wanted(self, change: Callable[[Sequence[WantedCell]], list[WantedCell]]) -> None:
        with self._state():
            write_json(self.folder / notes.WANTED, [wire.encode(one) for one in change(notes.wanted(self.folder))])

    def note_skipped(self, setups: Sequence[Setup], reason: str | None) -> None:
        """Tell the report why these have no runs, or with None that an earlier reason no longer holds."""
        with self._state():
            replaced = {setup.setup for setup in setups}
            kept = [note for note in notes.skipped(self.folder) if note.setup not in replaced]
            new = [notes.Skipped.of(setup, reason) for setup in setups if reason]
            write_json(self.folder / notes.SKIPPED, [note.model_dump(exclude_none=True) for note in (*kept, *new)])
