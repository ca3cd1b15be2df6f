"""A rented machine's endings that are slow to bring about for real, with SkyPilot and the playbooks made up."""

import os
import time
from types import SimpleNamespace

import pytest

from rentbench.control.inventory import Host, Overrides
from rentbench.control.login import Login
from rentbench.control.playbooks import Playbooks, PlayResult
from rentbench.renting import leases, rented_hosts
from rentbench.renting.choice import Wish
from rentbench.renting.listings import Listing
from rentbench.renting.rental import Rental
from rentbench.renting.site import Site
from rentbench.renting.skypilot import SkyPilot, SkyPilotError, SshAccess
from rentbench.sweep import worker
from rentbench.sweep.handle import HostHandle
from rentbench.sweep.invocation import Invocation
from rentbench.sweep.ledger import Ledger
from rentbench.sweep.meter import Meter
from rentbench.sweep.screen import Screen
from rentbench.sweep.spending import Spending
from support.nspawn import wait_until
from support.project import ROOT

LISTINGS = [
    Listing("h100", 8, "nebius-8x", "nebius", "a", 16.0, ("r",)),
    Listing("h100", 8, "lambda-8x", "lambda", "b", 24.0, ("r",)),
]


@pytest.fixture
def rent(sweep, project, monkeypatch):
    """Nebius is sold out. The machine's shell is this computer's, in the project's folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "state"))
    monkeypatch.setenv("HOME", str(project.folder))
    plan = sweep({"models": ["Qwen/Qwen2.5-7B-Instruct"], "on_finish": f"touch {project.folder}/finished"})
    variables = {"rentbench_study": str(plan.study_path), "rentbench_results": str(project.results)}
    host, seen = Host("box", (), variables, {}, Login(local=True)), SimpleNamespace(released=[], extra={})

    def launch(sky, lease, task, must_end):
        if lease.provider == "nebius":
            raise SkyPilotError("unavailable", "")
        return SshAccess("127.0.0.1", 22, "ubuntu", "key")

    def run(provisioning, *, confirms=True):
        def release(sky, lease, patience_s, was_launching):
            seen.released.append(lease.provider)
            if lease.provider == "lambda" and not confirms:
                raise SkyPilotError("unconfirmed", "it still lists the machine")

        def play(playbooks, name, extra, *listeners):
            seen.extra = extra
            return provisioning()

        monkeypatch.setattr(SkyPilot, "launch", launch)
        monkeypatch.setattr(SkyPilot, "release", release)
        monkeypatch.setattr(Playbooks, "run", play)
        monkeypatch.setattr(rented_hosts, "load", lambda _, of, *__: {"box": rented_hosts.on_terms(host, of["box"])})
        meter, invocation = Meter("box", 16.0), Invocation(plan.state.acquire(os.getpid()), 50)
        invocation.handles["box"] = HostHandle(
            host, plan, Playbooks(()), meter, Screen([meter]), invocation.interrupted
        )
        rental = Rental(Wish("box", "h100", 8), host, LISTINGS, Overrides(), 200)
        seen.worker = worker.Worker(plan, invocation.handles["box"], invocation, rental)
        seen.worker.work()
        return seen

    return run


@pytest.mark.parametrize(
    ("provisioning", "message"),
    [
        (lambda: PlayResult({"box": "No route to host"}, {"box"}), "No route to host"),
        (lambda: PlayResult(cancelled=True), "The budget ran out"),
        (lambda: PlayResult({"box": f"{worker.NEEDS_REBOOT} Reboot box."}), "could no longer end itself"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_the_next_offer_is_rented_and_released_whatever_goes_wrong(rent, project, capsys, provisioning, message):
    seen = rent(provisioning)
    assert message in capsys.readouterr().out
    assert (seen.released, leases.read()) == (["nebius", "lambda"], ([], []))
    assert (seen.worker.failed, seen.worker.handle.meter.billing) == (True, False)
    assert (seen.extra["rentbench_offer"], seen.extra["driver_reboot"]) == ("lambda-8x", False)
    assert (project.results / "prices.yml").read_text().count("h100@") == 1
    assert "h100@lambda-8x: 3" in (project.results / "prices.yml").read_text()
    assert not (project.folder / "finished").exists()


def test_a_release_that_is_not_confirmed_stays_in_the_ledger_and_the_machine_is_told_to_end(rent, project, capsys):
    expiry = project.folder / ".rentbench-lease"

    def provisioning():
        wait_until(expiry.exists, "the heartbeat")
        return PlayResult({"box": "it broke"})

    seen = rent(provisioning, confirms=False)
    assert "may still be billing: it still lists the machine. Run `rentbench release`" in capsys.readouterr().out
    assert seen.released == ["nebius", "lambda", "lambda"]
    assert seen.worker.handle.meter.billing
    assert "box (rentbench-" in leases.reminders()[1]
    assert expiry.stat().st_mtime <= time.time()

    accounts = Spending(project.results, seen.worker.invocation, [seen.worker], Ledger())
    assert accounts.save().hosts["box"].billing
    leases.close(seen.worker.rental.lease)  # as `rentbench release` does while the sweep goes on
    assert accounts.closing() == []


def test_the_driver_role_asks_for_a_reboot_in_the_words_that_the_worker_knows():
    assert worker.NEEDS_REBOOT in (ROOT / "roles/driver/tasks/change.yml").read_text()


def test_a_team_goes_to_the_provider_that_has_its_first_machine(project, monkeypatch):
    """Nebius is sold out, and the second machine is still starting when the first is provisioned."""
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "state"))
    study = project.write("study.yml", {"models": ["Qwen/Qwen2.5-7B-Instruct"], "nodes": 2})
    variables = {"rentbench_study": str(study), "rentbench_results": str(project.results)}
    site, invocation = Site.for_all({"h100:8": LISTINGS}), Invocation("sweep", 50)
    hosts = [rented_hosts.on_terms(Host(name, (), variables, {}, Login(local=True)), LISTINGS[0]) for name in "ab"]
    rentals = [Rental(Wish(one.name, "h100", 8), one.among(hosts), LISTINGS, Overrides(), 1, site) for one in hosts]
    for rental in rentals:
        meter, plan = Meter(rental.host.name, 16.0), rental.host.sweep()
        invocation.handles[meter.host] = HostHandle(
            rental.host, plan, Playbooks(()), meter, Screen([]), invocation.interrupted
        )
        invocation.expected[meter.host] = rental.expected
        plan.state.acquire(os.getpid())
        plan.enlist()
    regions, released = iter(["elsewhere", "r"]), []

    def launch(sky, lease, task, must_end):
        if lease.provider == "nebius":
            raise SkyPilotError("unavailable", "")
        return SshAccess("127.0.0.1", 22, "ubuntu", "key", next(regions))

    monkeypatch.setenv("HOME", str(project.folder))
    monkeypatch.setattr(SkyPilot, "launch", launch)
    monkeypatch.setattr(SkyPilot, "release", lambda sky, lease, *_, **__: released.append(lease.provider))
    monkeypatch.setattr(Playbooks, "run", lambda *_: PlayResult({"a": "provisioning was reached"}))
    monkeypatch.setattr(rented_hosts, "load", lambda _, of, *__: {"a": rented_hosts.on_terms(hosts[0], of["a"])})
    first = worker.Worker(rentals[0].host.sweep(), invocation.handles["a"], invocation, rentals[0])
    first.work()
    assert [(cell.fits, cell.job.machine.offer) for cell in first.plan.cells] == [(True, "lambda-8x")]
    assert released == ["nebius", "lambda"] * 2  # the first at Lambda came up in a region that the team cannot use
