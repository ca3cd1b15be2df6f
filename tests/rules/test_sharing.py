"""Hosts of one type share a study's cells. No figure here is a measurement."""

import os
from dataclasses import replace

import pytest

from rentbench.plugins.plugin_utils.scheduling.next_step import Failure, Finish, Measure
from support.records import store_runs

MODELS = ["one", "two", "three", "four"]


@pytest.fixture
def hosts(sweep):
    def begin(*names, models=MODELS):
        planned = sweep({"models": [f"acme/{name}" for name in models], "concurrency": 8, "gpus": 1})
        team = [replace(planned, machine=replace(planned.machine, host=name)) for name in names]
        for host in team:
            host.begin(os.getpid())
        return team

    return begin


def end(host, step, failure=None):
    if failure:
        host.note_failure(step.job.id, failure)
    else:
        store_runs(host.results.folder, step.job.setup, step.job.schedule)
    return step.job.model.id.removeprefix("acme/")


def work(host, broken=()):
    """The models that it takes until it finishes, and how it finishes."""
    taken = []
    while isinstance(step := host.next(), Measure):
        taken.append(end(host, step, Failure("no start") if step.job.model.id[5:] in broken else None))
    return taken, step


def test_a_host_that_keeps_failing_stops_taking_cells_and_another_measures_them(hosts):
    good, bad = hosts("good", "bad")
    first = good.next()
    taken, finish = work(bad, broken=MODELS)
    assert (taken, finish.stepped_aside, len(finish.failures), finish.busy_peers) == (["two", "three"], True, 2, {})
    end(good, first)
    taken, finish = work(good)
    assert (sorted(taken), finish) == (["four", "three", "two"], Finish({}))
    assert len(bad.finish().failures) == 2


@pytest.mark.parametrize("peer", ["none", "lost", "failing too"])
def test_without_a_working_peer_a_host_tries_every_cell(hosts, peer):
    host, *others = hosts("a", *([] if peer == "none" else ["b"]))
    if peer == "lost":
        others[0].note_lost("gone")
    if peer == "failing too":
        end(others[0], others[0].next(), Failure("no start"))
        others[0].next()
    assert {"three", "four"} <= set(work(host, broken=["one", "two", "three"])[0])


def test_a_model_that_cannot_start_is_tried_on_two_working_hosts_and_no_more(hosts):
    team = hosts("a", "b", "c", models=["x", "y", "z", "broken"])
    for host, step in [(host, host.next()) for host in team]:
        end(host, step)
    ends = [work(host, broken=["broken"]) for host in team]
    assert [(taken, bool(finish.failures)) for taken, finish in ends] == [(["broken"], True)] * 2 + [([], False)]


def test_a_peer_that_has_passed_a_cell_takes_it_when_its_host_is_lost(hosts):
    lost, peer = hosts("lost", "peer")
    lost.next()
    taken, finish = work(peer)
    assert (taken, list(finish.busy_peers)) == (MODELS[1:], ["lost"])
    lost.note_lost("gone")
    assert work(peer) == (["one"], Finish({}))


def test_running_out_of_budget_is_not_held_against_a_host(hosts):
    host, peer = hosts("a", "b")
    for _ in MODELS:
        end(host, host.next(), Failure("over budget", is_fault=False))
    assert not host.next().stepped_aside
    assert peer.next() == Finish({})
