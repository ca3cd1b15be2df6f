"""Releases that the mock of Lambda's API cannot bring about. SkyPilot is made up here."""

import json
import sqlite3
import sys
import time
from types import SimpleNamespace

import pytest

from rentbench.commands import release
from rentbench.control.login import Login
from rentbench.control.playbooks import Playbooks
from rentbench.renting import bridge, installation, leases, listings, releasing
from rentbench.renting.leases import Lease
from rentbench.renting.providers import PROVIDERS
from rentbench.renting.skypilot import SkyPilot
from rentbench.sweep import ledger, logins


@pytest.fixture
def regions(monkeypatch):
    """Each region's machines, or its error. A region that is left out has no project. The database is damaged."""
    held = {}

    def machines(place):
        found = held.get(place["region"], Exception(f'No project found for region "{place["region"]}".'))
        if isinstance(found, Exception):
            raise found
        return found

    def damaged(*arguments, **options):
        raise sqlite3.DatabaseError

    sky = SimpleNamespace(
        global_user_state=SimpleNamespace(get_handle_from_cluster_name=damaged, remove_cluster=damaged),
        provision=SimpleNamespace(
            query_instances=lambda provider, name, on_cloud, place: machines(place),
            terminate_instances=lambda provider, on_cloud, place: machines(place).clear(),
        ),
        common_utils=SimpleNamespace(make_cluster_name_on_cloud=lambda name, limit: name),
    )
    monkeypatch.setitem(sys.modules, "sky", sky)
    monkeypatch.setitem(sys.modules, "sky.utils", sky)
    monkeypatch.setattr(bridge, "RETRY_S", 0)
    return held


def ask_bridge(patience_s):
    request = {"provider": "nebius", "name": "m", "regions": ["fi", "fr", "us"], "was_launching": False}
    return bridge.release(request | {"patience_s": patience_s})


def test_a_machine_is_looked_for_in_every_region_where_the_account_has_a_project(regions):
    regions |= {"fr": [], "us": ["m"]}
    assert (ask_bridge(60), regions["us"]) == ({}, [])


def test_a_region_that_does_not_answer_confirms_nothing_and_holds_no_other_back(regions):
    regions |= {"fi": TimeoutError(), "us": ["m"]}
    assert (ask_bridge(0), regions["us"]) == ({"problem": "unconfirmed", "said": "TimeoutError()"}, [])


@pytest.fixture
def lease(tmp_path, monkeypatch):
    """A machine at Nebius. In the bridge's place, a script keeps the request and replies with the file `reply`."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("HOME", str(tmp_path))
    python = tmp_path / "python"
    python.write_text(
        f"#!{sys.executable}\nimport json, pathlib, shutil, sys\n"
        f"pathlib.Path('{tmp_path}/request').write_text(sys.argv[-1])\n"
        f"shutil.copy('{tmp_path}/reply', json.loads(sys.argv[-1])['reply'])\n"
    )
    python.chmod(0o755)
    monkeypatch.setattr(installation, "python_for", lambda provider: python)
    monkeypatch.setattr(listings, "download", lambda provider: "")
    (tmp_path / "reply").write_text(json.dumps({"address": "", "port": 22, "user": "", "key": ""}))
    (tmp_path / ".nebius").mkdir()
    (tmp_path / ".nebius/credentials.json").write_text("one account")
    leases.enter(one := Lease.new("nebius", ["fi", "us"], "box", tmp_path / "results", 24.0))
    SkyPilot(PROVIDERS["nebius"]).launch(one, {}, bool)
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


def test_copying_back_cannot_hold_a_release_up_and_the_uncounted_rent_is_named(lease, tmp_path, monkeypatch, capsys):
    entry = ledger.Entry(24.0, True, False, "measure", "", time.time() - 1800, 5.0, rented=True)
    ledger.write(tmp_path / "results", ledger.Ledger("sweep", 1, {"box": entry}))
    logins.remember("sweep", "box", logins.Access(Login(), "~/.rentbench"))
    (lease.folder / leases.INVENTORY).touch()
    given_up = []

    def play(playbooks, name, variables, should_cancel):
        given_up.append(should_cancel())
        raise RuntimeError

    monkeypatch.setattr(Playbooks, "run", play)
    monkeypatch.setattr(release, "COPY_S", -1)
    assert (release.release(None), given_up, leases.read()) == (0, [True], ([], []))
    assert "box has billed up to $12." in capsys.readouterr().out
    assert not ledger.read(tmp_path / "results").hosts["box"].billing
