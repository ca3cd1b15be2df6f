"""A launch and a release, the same at every provider. Each provider's client raises errors of its own."""

import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from .cloud import Cloud
from .messages import ANYWHERE, ASKED_IN, Machine, Reply, Request

POLL_S = 3
SETTLE_S = 9  # for a machine that the provider has accepted, and does not list yet
UNLISTED_S = 60  # after which a machine that was accepted counts as gone
T = TypeVar("T")


def connect(cloud: Cloud, request: Request) -> str:
    """Return "" once the provider accepts the key, or else why it has not."""
    deadline = time.monotonic() + request.patience_s
    while (problem := _attempt(lambda _: cloud.connect(), "")[1]) and time.monotonic() < deadline:
        time.sleep(POLL_S)
    return problem


def launch(cloud: Cloud, request: Request) -> Reply:
    """Ask in each region until one gives a machine, and wait until it is up."""
    refusals: dict[str, list[str]] = {}
    for region in request.regions:
        obstacle, problem = _attempt(cloud.obstacle, region)
        refusal, usd_per_hour = obstacle or problem, None
        if not refusal:
            usd_per_hour = _attempt(cloud.price, region)[0]
            refusal = _too_dear(usd_per_hour, request)
        if not refusal:
            with Path(request.folder, ASKED_IN).open("a") as asked_in:
                print(region, file=asked_in)
            refusal = _create(cloud, region)
        if not refusal:
            machine = _wait(cloud, region)
            machine = replace(machine, region=region, usd_per_hour=machine.usd_per_hour or usd_per_hour)
            if machine.state == "dead":
                return Reply("dead", [f"its status is {machine.status}"], machine)
            if refusal := _too_dear(machine.usd_per_hour, request):
                return Reply("dead", [refusal], machine)
            return Reply(machine=machine)
        refusals.setdefault(refusal, []).append(region)
    said = [f"{', '.join(regions)}: {refusal}".removeprefix(f"{ANYWHERE}: ") for refusal, regions in refusals.items()]
    return Reply("unavailable", said)


def look(cloud: Cloud, request: Request) -> Reply:
    """Reply with a problem if the provider does not answer."""
    problems = [problem for region in _asked_in(request) if (problem := _attempt(cloud.machines, region)[1])]
    return Reply("unconfirmed", problems[:1]) if problems else Reply()


def release(cloud: Cloud, request: Request) -> Reply:
    """End the machine, until no region that was asked for it lists it. Others may be closed to the account."""
    regions, started = _asked_in(request), time.monotonic()
    settled_at = started + (SETTLE_S if request.was_launching else 0)
    while True:
        is_settled = time.monotonic() >= settled_at
        doubts = [doubt for region in regions if (doubt := _end(cloud, region))]
        if is_settled and not doubts:
            for region in regions:
                _attempt(cloud.tidy, region)
            return Reply()
        if doubts and time.monotonic() > started + request.patience_s:
            return Reply("unconfirmed", doubts[:1])
        time.sleep(POLL_S)


def words_of(error: BaseException) -> str:
    """Return the provider's own words, which SkyPilot may have wrapped in an error of its own."""
    while error.__cause__:
        error = error.__cause__
    return str(error) or repr(error)


def _asked_in(request: Request) -> list[str]:
    noted = Path(request.folder, ASKED_IN)
    return noted.read_text().split() if noted.exists() else request.regions


def _attempt(call: Callable[[str], T], region: str) -> tuple[T | None, str]:
    """Return a call's result, or else what went wrong."""
    try:
        return call(region), ""
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        return None, words_of(error)


def _too_dear(usd_per_hour: float | None, request: Request) -> str:
    if usd_per_hour and request.most_usd_per_hour and round(usd_per_hour - request.most_usd_per_hour, 4) > 0:
        return f"it costs ${usd_per_hour:.2f} an hour, which is above --max-price"
    return ""


def _create(cloud: Cloud, region: str) -> str:
    """Return why the provider gave no machine, or "". A request can succeed although its reply is lost, so a
    refusal counts only once the provider has had time to list the machine, and lists none."""
    refusal, settled_at = _attempt(cloud.create, region)[1], time.monotonic() + SETTLE_S
    while refusal:
        is_settled = time.monotonic() >= settled_at
        listed, problem = _attempt(cloud.machines, region)
        if any(machine.state != "dead" for machine in listed or ()):
            return ""
        if listed:
            _attempt(cloud.delete, region)
        elif is_settled and not problem:
            break
        time.sleep(POLL_S)
    return refusal


def _wait(cloud: Cloud, region: str) -> Machine:
    """Return the machine once it is up or dead. A question that fails is asked again, until the runner gives up."""
    listed_at = time.monotonic()
    while True:
        machines, problem = _attempt(cloud.machines, region)
        if machines and machines[0].state != "starting":
            return machines[0]
        if machines or problem:
            listed_at = time.monotonic()
        elif time.monotonic() > listed_at + UNLISTED_S:
            return Machine("dead", "not listed")
        time.sleep(POLL_S)


def _end(cloud: Cloud, region: str) -> str:
    """End the machine in one region. Return why it may still be there, or "" if it is gone."""
    machines, problem = _attempt(cloud.machines, region)
    if not (machines or problem):
        return ""
    return _attempt(cloud.delete, region)[1] or problem or "it still lists the machine"
