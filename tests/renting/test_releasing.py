"""Launches and releases that are slow to bring about at a mock. SkyPilot is made up here."""

import json
import time
from dataclasses import dataclass, field, replace

import pytest

from rentbench.commands import release
from rentbench.control.login import Login
from rentbench.control.playbooks import Playbooks
from rentbench.renting import installation, leases, releasing
from rentbench.renting.bridge import steps
from rentbench.renting.bridge.messages import Machine, Reply, Request
from rentbench.renting.leases import Lease
from rentbench.renting.providers import PROVIDERS
from rentbench.renting.skypilot import Order, SkyPilot
from rentbench.sweep import last_copy, ledger, logins

UP = Machine("up", "active", "192.0.2.2")


@dataclass
class MadeCloud:
    """Each region's machines or its error, and what a request for one does there."""

    held: dict
    created: dict = field(default_factory=dict)  # the machines that appear, and the error that is raised
    usd_per_hour: float = 24
    failures: int = 0  # of the next questions, once a machine has been asked for

    def connect(self):
        self.machines("fi")

    def obstacle(self, region):
        self.machines(region)
        return ""

    def price(self, region):
        return self.usd_per_hour

    def create(self, region):
        self.held[region], error = self.created[region]
        if error:
            raise error

    def machines(self, region):
        if self.failures and any(self.held.values()):
            self.failures -= 1
            raise TimeoutError
        if isinstance(self.held[region], Exception):
            raise self.held[region]
        return self.held[region]

    def delete(self, region):
        self.machines(region).clear()

    def tidy(self, region):
        pass


@pytest.fixture
def asked(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "POLL_S", 0)
    monkeypatch.setattr(steps, "SETTLE_S", 0)
    return Request("launch", "nebius", "m", ["fi", "us"], str(tmp_path), "", patience_s=0, was_launching=False)


def test_a_region_that_does_not_answer_confirms_nothing_and_holds_no_other_back(asked):
    cloud = MadeCloud({"fi": TimeoutError(), "us": [UP]})
    assert (steps.release(cloud, asked), cloud.held["us"]) == (Reply("unconfirmed", ["TimeoutError()"]), [])


def test_a_region_that_is_closed_to_the_account_is_passed_over_and_does_not_hold_the_release_up(asked):
    cloud = MadeCloud({"fi": PermissionError("denied"), "us": []}, {"us": ([UP], None)})
    assert steps.launch(cloud, asked).machine == replace(UP, region="us", usd_per_hour=24)
    assert (steps.release(cloud, replace(asked, patience_s=60)), cloud.held["us"]) == (Reply(), [])


def test_a_machine_whose_reply_was_lost_is_used_and_one_that_never_started_is_deleted(asked):
    created = {"fi": ([Machine("dead")], RuntimeError("no capacity")), "us": ([UP], ConnectionResetError())}
    cloud = MadeCloud({"fi": [], "us": []}, created)
    assert (steps.launch(cloud, asked).machine.region, cloud.held["fi"]) == ("us", [])


def test_no_second_machine_is_asked_for_until_the_provider_has_said_that_there_is_no_first(asked):
    cloud = MadeCloud({"fi": [], "us": []}, {"fi": ([UP], ConnectionResetError()), "us": ([UP], None)}, failures=3)
    assert (steps.launch(cloud, asked).machine.region, cloud.held["us"]) == ("fi", [])


@pytest.mark.parametrize(("patience_s", "problem"), [(0, "TimeoutError()"), (60, "")])
def test_a_provider_that_does_not_answer_at_first_is_asked_again(asked, patience_s, problem):
    assert steps.connect(MadeCloud({"fi": [UP]}, failures=2), replace(asked, patience_s=patience_s)) == problem


def test_a_price_above_the_cap_is_refused_before_the_machine_is_asked_for(asked):
    reply = steps.launch(MadeCloud({"fi": [], "us": []}), replace(asked, most_usd_per_hour=20))
    assert reply == Reply("unavailable", ["fi, us: it costs $24.00 an hour, which is above --max-price"])


@pytest.fixture
def lease(tmp_path, monkeypatch):
    """A machine at Nebius. In the bridge's place, a script keeps the request and replies with the file `reply`."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("HOME", str(tmp_path))
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\nhead -n 1 >{tmp_path}/request\ncat {tmp_path}/reply\n")
    python.chmod(0o755)
    monkeypatch.setattr(installation, "python", lambda: python)
    (tmp_path / "reply").write_text("{}")
    (tmp_path / ".nebius").mkdir()
    (tmp_path / ".nebius/credentials.json").write_text("one account")
    leases.enter(one := Lease.new("nebius", ["fi", "us"], "box", tmp_path / "results", 24.0))
    SkyPilot(PROVIDERS["nebius"]).launch(one, Order("instance", 100, False, None, 60), bool)
    return one


@pytest.mark.parametrize("has_rented_since", [False, True])
def test_a_release_says_when_another_key_confirms_it(lease, tmp_path, has_rented_since):
    (tmp_path / ".nebius/credentials.json").write_text("another account")
    if has_rented_since:
        SkyPilot(PROVIDERS["nebius"]).furnish()
    said = []
    assert releasing.release(lease, said.append, was_launching=False)
    assert ["was rented with an earlier key" in line for line in said] == [True] * has_rented_since
    assert json.loads((tmp_path / "request").read_text())["regions"] == ["fi", "us"]


def test_an_empty_reply_confirms_nothing(lease, tmp_path):
    (tmp_path / "reply").write_text("")
    said = []
    assert not releasing.release(lease, said.append, was_launching=False)
    assert "may still be billing: SkyPilot gave no answer" in said[-1]
    assert f"delete {lease.folder}" in said[-1]
    assert leases.read() == ([lease], [])


@pytest.fixture
def abandoned(lease, tmp_path):
    """The machine had come up, and its runner died half an hour ago."""
    entry = ledger.Entry(24.0, True, False, "measure", "", time.time() - 1800, 5.0, rented=True)
    ledger.write(tmp_path / "results", ledger.Ledger("sweep", 1, {"box": entry}))
    logins.remember("sweep", "box", logins.Access(Login(), "~/.rentbench"))
    (lease.folder / leases.INVENTORY).touch()
    return lease


def test_a_full_disk_holds_back_the_release_of_a_machine_with_runs(abandoned, monkeypatch, capsys):
    monkeypatch.setattr(last_copy, "copy", lambda *_: "failed")
    monkeypatch.setattr(last_copy, "full_disk", lambda results: results)
    assert (release.release(None), leases.read()) == (1, ([abandoned], []))
    assert "is full and its runs would be lost. Free some room" in capsys.readouterr().out


def test_copying_back_cannot_hold_a_release_up_and_the_uncounted_rent_is_named(
    abandoned, tmp_path, monkeypatch, capsys
):
    given_up = []

    def play(playbooks, name, variables, should_cancel):
        given_up.append(should_cancel())
        raise RuntimeError

    monkeypatch.setattr(Playbooks, "run", play)
    monkeypatch.setattr(last_copy, "COPY_S", -1)
    assert (release.release(None), given_up, leases.read()) == (0, [True], ([], []))
    assert "box has billed up to $12." in capsys.readouterr().out
    assert not ledger.read(tmp_path / "results").hosts["box"].billing
