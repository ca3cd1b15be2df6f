"""How hosts come together as teams, through a real results folder. No figure here is a measurement."""

import itertools
import json
import os
import random
from collections import Counter

import pytest

from rentbench.analysis.runs import load
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.scheduling import forming_teams
from rentbench.plugins.plugin_utils.scheduling.forming_teams import Assist, Wait
from rentbench.plugins.plugin_utils.scheduling.next_step import Failure, Finish, Measure
from support import probes, servers
from support.records import store_runs

QWEN, CODER = "Qwen/Qwen2.5-7B-Instruct", "QuantTrio/Qwen3-Coder-30B-A3B-Instruct-AWQ"
SPAN, SPLIT = {"id": QWEN, "nodes": 2}, {"id": QWEN, "per_gpu": {"rtx5090": {"prefill": {"gpu": "h100"}}}}


@pytest.fixture
def begun(team):
    def begin(*models, **hosts):
        plans = team({"models": list(models), "concurrency": 8}, **hosts)
        for plan in plans.values():
            plan.begin(os.getpid())
        return plans

    return begin


def provisioned(plan):
    number = sorted(one.host for one in plan.roster).index(plan.machine.host) + 1
    probe = probes.at(probes.sound(servers.MACHINES[plan.machine.gpu][0]), f"10.0.0.{number}/24")
    plan.results.host_folder(plan.machine.host).mkdir(parents=True, exist_ok=True)
    (plan.results.host_folder(plan.machine.host) / "probe.json").write_text(json.dumps(probe))
    plan = plan.probed(probe)
    plan.begin(os.getpid())
    plan.publish()
    return plan


def turns(plan, measured, serving):
    """One host's way through a sweep. It yields whenever another host could act."""
    plan, host = provisioned(plan), plan.machine.host
    questions = forming_teams.most_steps(plan.to_serve())  # that site.yml would ask
    while not isinstance(step := plan.next(), Finish):
        if not isinstance(step, Wait):
            questions -= 1
            assert questions or isinstance(step, Measure)  # or a helper would stop while its head measures
            order = plan.order(step, "sweep")
            serving[host] = order.server
        yield
        if isinstance(step, Measure):
            while step.booking and {serving.get(member) for member in step.booking.hosts} != {order.server}:
                yield
            store_runs(plan.results.folder, order.bench.setup, order.bench.schedule)
            measured[order.bench.setup.setup] += 1
    assert not step.failures


@pytest.mark.parametrize("seed", range(6))
def test_in_any_order_of_events_every_cell_is_measured_once_and_every_host_finishes(begun, seed):
    plans = begun(
        SPAN, SPLIT, {"id": CODER, "nodes": 2, "gpus": 2}, CODER, a="h100", b="h100", c="h100", d="rtx5090", e="rtx5090"
    )
    measured, serving, chance = Counter(), {}, random.Random(seed)
    hosts = {host: turns(plan, measured, serving) for host, plan in plans.items()}
    pace = {host: chance.choice([1, 1, 8]) for host in hosts}
    for _ in range(2000):
        for host in chance.choices(list(hosts), [pace[one] for one in hosts]) if hosts else ():
            if next(hosts[host], "done") == "done":
                del hosts[host]
    assert (list(hosts), list(measured.values())) == ([], [1] * 8)


def test_a_team_goes_first_and_a_host_that_it_does_not_need_goes_on(begun):
    a, b, c = map(provisioned, begun(CODER, SPAN, a="h100", b="h100", c="h100").values())
    assert b.next() == Wait("waiting for a, c")
    step = a.next()
    assert (step.job.layout.nodes, step.booking.hosts) == (2, ["a", "b"])
    assert (type(b.next()), b.next().is_serving, c.next().job.model.id) == (Assist, True, CODER)


def test_a_failed_team_is_not_tried_again_with_its_places_changed(begun):
    a, b = map(provisioned, begun(SPAN, a="h100", b="h100").values())
    b.next()
    step, _ = a.next(), b.next()
    b.note_job_failure(step.id, step.booking.id, Failure("the disk is full"), leads=False)
    with pytest.raises(InputError, match="On host b: the disk is full") as told:
        a.state.booking(step.booking.id)
    a.note_job_failure(step.id, step.booking.id, Failure(str(told.value)), leads=True)
    assert (list(a.next().failures.values()), b.next()) == (["On host b: the disk is full"], Finish({}))


def test_nobody_waits_for_a_host_that_is_gone(begun):
    plans = begun(SPLIT, a="h100", d="rtx5090")
    assert provisioned(plans["a"]).next() == Wait("waiting for d")
    assert not plans["a"].is_stranded()
    plans["d"].note_lost("sold out")
    assert provisioned(plans["a"]).next().job.prefill is None

    plans = begun(SPAN, a="h100", b="h100")
    plans["b"].note_lost("sold out")
    assert plans["a"].is_stranded()
    assert list(provisioned(plans["a"]).next().failures.values()) == [
        "Its team is incomplete without b. Run again to resume."
    ]


def test_an_edit_elsewhere_in_the_study_leaves_a_teams_runs_in_force(begun, project):
    provisioned(begun(SPAN, SPLIT, a="h100", b="h100", d="rtx5090")["d"])
    provisioned(begun(SPAN, SPLIT, a="h100", b="h100", d="rtx5090")["a"])
    begun(SPAN, SPLIT, CODER, z="h200")["z"].publish()
    assert {cell["withdrawn"] for cell in json.loads((project.results / "plan.json").read_text())} == {False}


def finished(plans):
    measured, serving = Counter(), {}
    for _ in itertools.zip_longest(*(turns(plan, measured, serving) for plan in plans.values())):
        pass
    return sum(measured.values())


def test_a_resumed_sweep_does_not_wait_for_a_team_that_is_done(begun):
    assert finished(begun(SPAN, a="h100", b="h100")) == 1
    assert provisioned(begun(SPAN, CODER, a="h100", b="h100")["a"]).next().job.model.id == CODER


def test_resuming_without_the_prefills_host_leaves_its_runs_in_force(begun, project):
    hosts = {name: {"gpu": gpu, "env": {"A": "1"}} for name, gpu in (("a", "h100"), ("d", "rtx5090"))}
    assert finished(begun(QWEN, SPLIT, **hosts)) == 3
    assert finished(begun(QWEN, SPLIT, d=hosts["d"])) == 0
    loaded = load([project.results])
    assert ([run.superseded for run in loaded.runs], loaded.skipped) == ([False] * 3, [])
