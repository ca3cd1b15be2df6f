"""What the tests of renting have in common."""

import json

import psutil

from . import engine, hardware
from .nspawn import wait_until
from .project import LIMIT_S


def start(project, *machines, provider=None, more=()):
    wanted = [word for machine in machines for word in ("--rent", machine)]
    flags = ["--budget", 50, "--yes", "--out", project.results, *(["--provider", provider] if provider else []), *more]
    return project.start("rentbench", "run", "study.yml", *wanted, *flags)


def leases(project):
    return json.loads(project.rentbench("status", "--json"))["leases"]


def assert_none_left(project, cloud, home):
    """Neither at the provider, nor in the ledger, nor a process of SkyPilot."""
    assert (cloud.listed(), list(home.glob(".local/state/rentbench/leases/*"))) == ([], [])
    folders = [one.info["cwd"] or "" for one in psutil.process_iter(["cwd"])]
    assert [folder for folder in folders if folder.startswith(f"{home}/.local/state")] == []


def asked_for(running, cloud):
    """Return the machine once the provider lists it."""
    running.wait_until(cloud.listed, "the launch")
    (instance,) = cloud.listed()
    return instance


def let_engines_look_for(key, instance):
    """Before the machine starts. They also look where cloud-init keeps the user data."""
    host = instance.host
    copies = ["/var/lib/cloud/instance/user-data.txt", "/var/lib/cloud/instance/cloud-config.txt"]
    host.write(hardware.STATE / "known-paths.json", json.dumps(["/etc/rentbench/authorization", *copies]))
    host.write(hardware.STATE / "setuid-id", host.path("/usr/bin/id").read_bytes(), 0o4755)
    engine.steer(host, looks_for=key)


def assert_engines_found_nothing(instance):
    looks = engine.calls(instance.host, "look")
    assert {(tuple(look["found"]), look["sudo"], any(look["sockets"].values())) for look in looks} == {
        ((), False, False)
    }


def assert_ends_itself(instance):
    wait_until(lambda: instance.ended_by, "the machine to end itself", LIMIT_S / 6)
    assert instance.ended_by == instance.ip
