"""A rented machine's endings that are slow to bring about for real, with SkyPilot and the playbooks made up."""

import itertools
import os
import time
from types import SimpleNamespace

import pytest

from rentbench.control.inventory import Host, Overrides
from rentbench.control.login import Login
from rentbench.control.playbooks import Playbooks, PlayResult
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.renting import first_boot, leases, rented_hosts
from rentbench.renting.bridge.messages import Machine, Reply
from rentbench.renting.choice import Wish
from rentbench.renting.listings import Listing
from rentbench.renting.rental import Rental
from rentbench.renting.site import Site
from rentbench.renting.skypilot import SkyPilot
from rentbench.sweep import heartbeat, last_copy, saving
from rentbench.sweep.handle import HostHandle
from rentbench.sweep.invocation import Invocation
from rentbench.sweep.ledger import Ledger
from rentbench.sweep.meter import Meter
from rentbench.sweep.rented_worker import RentedWorker
from rentbench.sweep.screen import Screen
from rentbench.sweep.spending import Spending
from support.records import store_runs

LISTINGS = [
    Listing("h100", 8, "nebius-8x", "nebius", "a", 16.0, ("r",)),
    Listing("h100", 8, "lambda-8x", "lambda", "b", 24.0, ("r",)),
]

SOLD_OUT = Reply("unavailable", ["r: sold out"])
LOST = PlayResult({"box": "No route to host"}, {"box"})


def let_pass(monkeypatch, seconds):
    monkeypatch.setattr(time, "time", lambda before=time.time: before() + seconds)


@pytest.fixture(autouse=True)
def lease_file(project, monkeypatch):
    """It stands for a running timer."""
    monkeypatch.setattr(first_boot, "LEASE", project.write("lease", ""))
    return first_boot.LEASE


@pytest.fixture
def seen():
    return SimpleNamespace(released=[], extra={})


@pytest.fixture
def measuring(seen, monkeypatch):
    """The machine gets to its first job. No copy gets through until the provider has been asked `outage` times."""
    network = SimpleNamespace(outage=0, copies=[], copy=lambda worker: "copied")

    def answers(sky, lease):
        network.outage = max(0, network.outage - 1)
        return not network.outage

    def copy(*_):
        network.copies.append("unreachable" if network.outage else network.copy(seen.worker))
        if network.copies[-1] == "unreachable":
            seen.worker.plan.state.leave("box")  # as the playbook does
        return network.copies[-1]

    monkeypatch.setattr(RentedWorker, "_provision", lambda worker: None)
    monkeypatch.setattr(saving, "POLL_S", 0)
    monkeypatch.setattr(SkyPilot, "answers", answers)
    monkeypatch.setattr(last_copy, "copy", copy)
    return network


@pytest.fixture
def rent(sweep, seen, project, monkeypatch):
    """Nebius is sold out. The machine's shell is this computer's, in the project's folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "state"))
    monkeypatch.setenv("HOME", str(project.folder))
    study = {"models": ["Qwen/Qwen2.5-7B-Instruct"], "concurrency": [8]}
    plan = sweep(study | {"on_finish": f"touch {project.folder}/finished"})
    variables = {"rentbench_study": str(plan.study_path), "rentbench_results": str(project.results)}
    host = Host("box", (), variables, {}, Login(local=True))

    def launch(sky, lease, order, must_end):
        if lease.provider == "nebius":
            return SOLD_OUT
        return Reply(machine=Machine("up", region="r", usd_per_hour=next(seen.prices, None)))

    def run(provisioning, *, confirms=True, least_s=0, prices=()):
        seen.prices = iter(prices)

        def release(sky, lease, patience_s, was_launching):
            seen.released.append(lease.provider)
            if lease.provider == "lambda" and not confirms:
                return Reply("unconfirmed", ["it still lists the machine"])
            return Reply()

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
        rental = Rental(Wish("box", "h100", 8), host, LISTINGS, Overrides(), least_s=least_s)
        seen.worker = RentedWorker(plan, invocation.handles["box"], invocation, rental=rental)
        seen.worker.work()
        return seen

    return run


@pytest.mark.parametrize(
    ("provisioning", "message"),
    [
        (lambda: PlayResult({"box": "pip failed"}), "pip failed"),
        (lambda: PlayResult(cancelled=True), "The budget ran out"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_the_next_offer_is_rented_and_released_whatever_goes_wrong(rent, project, capsys, provisioning, message):
    seen = rent(provisioning)
    assert message in capsys.readouterr().out
    assert (seen.released, leases.read()) == (["nebius", "lambda"], ([], []))
    assert (seen.worker.failed, seen.worker.handle.meter.billing) == (True, False)
    assert (seen.extra["rentbench_offer"], seen.extra.get("driver_reboot")) == ("lambda-8x", None)
    assert (project.results / "prices.yml").read_text().count("h100@") == 1
    assert "h100@lambda-8x: 3" in (project.results / "prices.yml").read_text()
    assert not (project.folder / "finished").exists()


@pytest.mark.parametrize(
    "failure",
    [
        LOST,
        PlayResult({"box": "gpu-busy"}, failed_roles={"box": "doctor"}),
        PlayResult({"box": "a GPU has fallen off the bus"}, failed_roles={"box": "driver"}),
    ],
)
@pytest.mark.parametrize(("least_s", "machines"), [(0, 2), (3 * 3600, 1)])
def test_a_bad_machine_is_exchanged_if_the_budget_allows_a_run(rent, capsys, failure, least_s, machines):
    seen = rent(lambda: failure, least_s=least_s)
    assert ("The machine is exchanged" in capsys.readouterr().out) == (machines > 1)
    assert (seen.released.count("lambda"), leases.read(), seen.worker.failed) == (machines, ([], []), True)


def test_a_full_disk_holds_no_machine_that_has_made_no_run(rent, monkeypatch, capsys):
    monkeypatch.setattr(last_copy, "full_disk", lambda results: results)
    seen = rent(lambda: PlayResult({"box": "gpu-busy"}, failed_roles={"box": "doctor"}))
    assert ("gpu-busy" in capsys.readouterr().out, seen.released) == (True, ["nebius", "lambda"])


def test_a_machine_that_never_measured_does_not_set_the_reports_price(rent, seen, measuring, monkeypatch, project):
    def provision(worker):
        worker.plan.begin(os.getpid())  # as the playbook does
        if "lambda" not in seen.released:
            worker.handle.play("provision")

    monkeypatch.setattr(RentedWorker, "_provision", provision)
    rent(lambda: LOST, prices=[26.4, 28])
    assert "h100@lambda-8x: 3.5" in (project.results / "prices.yml").read_text()


def test_the_first_machine_to_measure_sets_the_reports_price(rent, measuring, project, capsys):
    seen = rent(lambda: LOST, prices=[26.4, 28])
    assert seen.extra["rentbench_offer"] == "lambda-8x"
    assert "costs $3.5 per GPU-hour, which the budget counts. The report keeps $3.3" in capsys.readouterr().out
    assert "h100@lambda-8x: 3.3" in (project.results / "prices.yml").read_text()


def test_machines_of_one_offer_share_their_cells_whatever_each_costs(team):
    study = {"models": ["Qwen/Qwen2.5-7B-Instruct"], "nodes": 2}
    hosts = {name: {"gpu": "h100", "offer": "x", "price": usd} for name, usd in (("a", 3), ("b", 4))}
    plans = team(study, **hosts)
    plans["a"].state.acquire(os.getpid())
    for plan in plans.values():
        plan.state.charge("h100@x", plan.price, "up")
        plan.begin(os.getpid())
    assert [plans[name].state.charge("h100@x", plans[name].price, "measuring") for name in "ba"] == [4, 4]
    assert plans["a"].machine.is_like(plans["b"].machine)


def test_no_machine_follows_one_whose_last_copy_completes_the_study(rent, measuring, project, capsys):
    def copy(worker):
        job = worker.plan.cells[0].job
        store_runs(project.results, job.setup, job.schedule)
        return "copied"

    measuring.copy = copy
    seen = rent(lambda: LOST)
    assert "No cell is left for this machine, so no other is rented." in capsys.readouterr().out
    assert (seen.released, seen.worker.failed, seen.worker.invocation.expected) == (["nebius", "lambda"], False, {})
    assert not seen.worker.plan.progress().me.working


def test_no_machine_is_rented_for_a_cell_that_another_host_is_measuring(rent, seen):
    def provisioning():
        assert seen.worker.plan.state.take(seen.worker.plan.cells[0].claim, "other")
        return LOST

    assert (rent(provisioning).released, seen.worker.failed) == (["nebius", "lambda"], False)


def test_a_machine_that_has_measured_is_not_exchanged_for_a_teams_cells(rent, seen, measuring, monkeypatch, capsys):
    def open_cells(plan):
        return [SimpleNamespace(helpers=helpers) for helpers in ([1] if measuring.copies else [1, None])]

    monkeypatch.setattr(HostPlan, "open_cells", open_cells)
    rent(lambda: LOST)
    assert "The machine is not exchanged" in capsys.readouterr().out
    assert (seen.released, seen.worker.failed) == (["nebius", "lambda"], True)


def test_runs_are_copied_as_soon_as_the_machine_answers_even_if_its_provider_does_not(rent, measuring, monkeypatch):
    monkeypatch.setattr(SkyPilot, "answers", lambda *_: False)
    measuring.copy = lambda worker: "copied" if len(measuring.copies) >= 2 else "unreachable"
    rent(lambda: LOST, least_s=3 * 3600)
    assert measuring.copies == ["unreachable", "unreachable", "copied"]


def test_a_machine_that_answers_and_cannot_be_copied_from_is_not_held(rent, measuring, monkeypatch):
    monkeypatch.setattr(SkyPilot, "answers", lambda *_: let_pass(monkeypatch, 400))
    measuring.copy = lambda worker: "failed"
    rent(lambda: LOST, least_s=3 * 3600)
    assert measuring.copies == ["failed"]


def test_a_team_waits_for_a_machine_that_is_exchanged_after_an_outage(rent, seen, measuring, monkeypatch):
    awaited, measuring.outage = [], 3
    monkeypatch.setattr(RentedWorker, "_require_team", lambda worker: awaited.append(worker.plan.progress().me.working))
    rent(lambda: LOST)
    assert awaited == [True] * 4  # as each of two machines joins, and after its release


@pytest.mark.parametrize("ending", ["Ctrl-C", "Ctrl-C after the machine was lost", "the budget"])
def test_an_ending_during_an_outage_waits_for_the_network_to_copy_the_runs(rent, seen, measuring, capsys, ending):
    def play():
        if ending == "the budget":
            seen.worker.invocation.budget_usd = 1e-9
        else:
            seen.worker.invocation.interrupt()
        return PlayResult(cancelled=True) if ending == "Ctrl-C" else LOST

    measuring.outage = 5
    rent(play)
    output = capsys.readouterr().out
    assert ("Waiting for the network" in output, "Nothing could be copied" in output) == (True, False)
    assert (measuring.copies[-1], seen.released) == ("copied", ["nebius", "lambda"])


def test_a_second_interrupt_ends_the_wait_for_the_network(rent, seen, measuring, monkeypatch, capsys):
    monkeypatch.setattr(SkyPilot, "answers", lambda *_: seen.worker.invocation.interrupt())
    measuring.outage = 1
    rent(lambda: seen.worker.invocation.interrupt() or PlayResult(cancelled=True))
    assert "Nothing could be copied from box" in capsys.readouterr().out
    assert (measuring.copies, seen.released) == (["unreachable"], ["nebius", "lambda"])


@pytest.mark.parametrize(("budget_usd", "waits"), [(50, 5), (1e-9, 2)])  # 1800 s of the idle timeout, or 600 s of grace
def test_the_wait_for_the_network_ends_with_the_machines_timer(rent, seen, measuring, monkeypatch, budget_usd, waits):
    def play():
        seen.worker.invocation.budget_usd = budget_usd
        seen.worker.invocation.interrupt()
        return LOST

    asked, measuring.outage = [], 1
    monkeypatch.setattr(SkyPilot, "answers", lambda *_: asked.append(let_pass(monkeypatch, 400)))
    rent(play)
    assert len(asked) == waits


def test_the_grace_after_the_budget_is_the_same_whichever_machine_is_released(monkeypatch):
    dear, cheap = Meter("dear", 59.5), Meter("cheap", 0.5)
    invocation = Invocation("sweep", 1, {meter.host: SimpleNamespace(meter=meter) for meter in (dear, cheap)})
    assert invocation.seconds_left == pytest.approx(60, abs=5)
    let_pass(monkeypatch, 180)
    dear.enter("idle")
    dear.billing = False
    assert heartbeat.allowance_s(1800, invocation.seconds_left) == pytest.approx(480, abs=5)


def test_asking_whether_a_rented_machine_answers_takes_one_attempt(rent, seen):
    assert not rent(lambda: LOST).worker.handle.answers()
    assert seen.extra["ansible_ssh_retries"] == 0


def test_a_full_disk_holds_the_machine_no_longer_than_the_budget(rent, measuring, monkeypatch, capsys):
    hours = itertools.count()

    def full_disk(results):
        now = start + 3600 * next(hours)
        monkeypatch.setattr(time, "time", lambda: now)
        return results

    start = time.time()
    monkeypatch.setattr(last_copy, "full_disk", full_disk)
    seen = rent(lambda: PlayResult({"box": "No space left on device"}))
    assert "is full, so finished runs cannot be saved. Free some room" in capsys.readouterr().out
    assert seen.released == ["nebius", "lambda"]
    assert 50 < seen.worker.handle.meter.usd < 50 + 4 * 24  # each look at the disk takes an hour here


def test_each_machine_is_counted_at_its_own_price_and_a_sold_out_offer_at_none(monkeypatch):
    meter = Meter("box", 16.0, first_step="rent")
    for listed, charged in ((16, None), (20, 21), (24, 24)):
        meter.change_price(listed)
        let_pass(monkeypatch, 3600)
        meter.usd_per_hour = charged
    meter.enter("measure")
    let_pass(monkeypatch, 3600)
    assert meter.costs() == pytest.approx({"rent": 45, "measure": 24}, abs=0.01)


def test_a_release_that_is_not_confirmed_stays_in_the_ledger_and_the_machine_is_told_to_end(
    rent, project, lease_file, capsys
):
    seen = rent(lambda: PlayResult({"box": "it broke"}), confirms=False)
    assert "may still be billing: it still lists the machine. Run `rentbench release`" in capsys.readouterr().out
    assert seen.released == ["nebius", "lambda", "lambda"]
    assert seen.worker.handle.meter.billing
    assert "box (rentbench-" in leases.reminders()[1]
    assert lease_file.stat().st_mtime <= time.time()

    accounts = Spending(project.results, seen.worker.invocation, [seen.worker], Ledger())
    assert accounts.save().hosts["box"].billing
    leases.close(seen.worker.rental.lease)  # as `rentbench release` does while the sweep goes on
    assert accounts.closing() == []


def test_a_team_goes_to_the_provider_that_has_its_first_machine(project, monkeypatch):
    """Nebius is sold out, and the second machine is still starting when the first is provisioned."""
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "state"))
    study = project.write("study.yml", {"models": ["Qwen/Qwen2.5-7B-Instruct"], "nodes": 2})
    variables = {"rentbench_study": str(study), "rentbench_results": str(project.results)}
    site, invocation = Site.for_all({"h100:8": LISTINGS}), Invocation("sweep", 50)
    hosts = [rented_hosts.on_terms(Host(name, (), variables, {}, Login(local=True)), LISTINGS[0]) for name in "ab"]
    rentals = [Rental(Wish(one.name, "h100", 8), one.among(hosts), LISTINGS, Overrides(), site=site) for one in hosts]
    for rental in rentals:
        meter, plan = Meter(rental.host.name, 16.0), rental.host.sweep()
        invocation.handles[meter.host] = HostHandle(
            rental.host, plan, Playbooks(()), meter, Screen([]), invocation.interrupted
        )
        invocation.expected[meter.host] = rental.expected
        plan.state.acquire(os.getpid())
        plan.enlist()
    regions, released = iter(["elsewhere", "r"]), []

    def launch(sky, lease, order, must_end):
        return SOLD_OUT if lease.provider == "nebius" else Reply(machine=Machine("up", region=next(regions)))

    monkeypatch.setenv("HOME", str(project.folder))
    monkeypatch.setattr(SkyPilot, "launch", launch)
    monkeypatch.setattr(SkyPilot, "release", lambda sky, lease, *_, **__: released.append(lease.provider) or Reply())
    monkeypatch.setattr(Playbooks, "run", lambda *_: PlayResult({"a": "provisioning was reached"}))
    monkeypatch.setattr(rented_hosts, "load", lambda _, of, *__: {"a": rented_hosts.on_terms(hosts[0], of["a"])})
    first = RentedWorker(rentals[0].host.sweep(), invocation.handles["a"], invocation, rental=rentals[0])
    first.work()
    assert [(cell.fits, cell.job.machine.offer) for cell in first.plan.cells] == [(True, "lambda-8x")]
    assert released == [
        "nebius",
        "lambda",
        "lambda",
    ]  # the first at Lambda came up in a region that the team cannot use
