"""What a sweep decides and reports, on a real host with stand-in GPUs, engine and hub."""

import json
import re
import socket
import sys
from collections import Counter
from pathlib import Path

import pytest

from support import engine, hardware
from support.faults import ended, status
from support.nspawn import wait_until
from support.project import BIN, ROOT, findings, rented

slow = pytest.mark.slow


def test_a_model_that_cannot_start_costs_only_itself_and_only_what_changed_is_run_again(project, machine, study):
    study("acme/broken", "acme/one", on_finish='echo "$RENTBENCH_HOST $RENTBENCH_STATUS" >> finished')
    engine.steer(machine.host, die="torch.OutOfMemoryError: CUDA out of memory.", only_model="acme/broken")
    output = project.run(status=1)
    assert "could not start. Its log says:\n      torch.OutOfMemoryError: CUDA out of memory." in output
    assert [row["model"] for row in project.rows()] == ["acme/one"]
    assert "CUDA out of memory" in (project.results / "report.html").read_text()
    assert (project.folder / "finished").read_text() == f"{machine.host.name} failed\n"
    assert "Still billing" not in output
    assert machine.programs() == []

    starts, first = len(engine.calls(machine.host, "serve")), project.records()
    study("acme/one", prices={"RTX 5090": "$1,50"})
    assert "Still billing, at $6.00 an hour" in project.run()
    assert len(engine.calls(machine.host, "serve")) == starts
    assert [row["usd_per_hour"] for row in project.rows()] == ["3"]

    study("acme/one", concurrency=[8, 16])
    project.run()
    assert first.items() < project.records().items()
    assert sorted(record["concurrency"] for record in project.records().values()) == [8, 16]


@slow
def test_after_a_crash_the_rest_is_measured_and_only_the_crashed_run_is_retried_for_a_while(project, machine, study):
    study(concurrency=[2, 4, 64], max_attempts=2, env={"STANDIN_TOKEN_SECONDS": 0.003})
    engine.steer(machine.host, die_above=8)
    output = project.run(status=1)
    assert "starting the replicas again, after a crash at concurrency 64" in output
    assert "an engine crashed at concurrency 64 as 2 × TP1" in output
    assert [row["concurrency"] for row in project.rows("summary")] == ["4"]
    assert machine.programs() == []

    project.run(status=1)
    starts = len(engine.calls(machine.host, "serve"))
    assert "an engine crashed at concurrency 64" in project.run()
    assert len(engine.calls(machine.host, "serve")) == starts
    assert sorted(int(row["concurrency"]) for row in project.rows()) == [2, 4, 64, 64]


@slow
def test_an_invalid_run_is_measured_again_and_a_removed_flag_leaves_the_ranking(project, machine, study):
    study(server_args="--standin-capacity 255")
    engine.steer(machine.host, output_share=0.5)
    assert "No run is valid (short-output)" in project.playbook("site.yml", status=2)
    engine.steer(machine.host)
    project.run()
    assert sorted(row["verdict"] == "invalid" for row in project.rows()) == [False, True]

    study()
    assert "Superseded, and not ranked: 2 runs" in project.run()
    assert ["standin" in row["settings"] for row in project.rows("summary")] == [False]


@pytest.mark.extended
def test_a_layout_that_cannot_start_fails_a_search_under_neither_entry_point(project, machine, study):
    study(layout="search", expert_parallel=False)
    engine.steer(machine.host, die="torch.OutOfMemoryError: CUDA out of memory.", only_model="--tensor-parallel-size 2")
    assert "CUDA out of memory" in project.playbook("site.yml")
    output = project.run()
    assert re.search(r"(?s)Not measured.*1 × TP2 .*CUDA out of memory", output)

    project.playbook("playbooks/provision.yml", rentbench_layout="fixed")
    assert "uperseded" not in project.rentbench("report", project.results)


@slow
def test_the_findings_that_need_a_gpu_or_a_bad_engine(project, machine, study):
    def model(name, **knobs):
        return {"id": f"acme/{name}", "env": {f"STANDIN_{knob.upper()}": value for knob, value in knobs.items()}}

    study(
        model("short", output_share=0.5, slow_kernels="true"),
        model("nonsense", nonsense="true"),
        model("uneven", token_seconds=0.03, only_gpu=1),
        model("faulty", token_seconds=0.04),
    )
    running = project.start_run()
    running.wait_for("acme/faulty on")
    machine.gpus.throttle(0)
    wait_until(lambda: "run 1" in running.output.partition("acme/faulty on")[2], "the last model's run")
    wait_until(lambda: any("vllm-rs" in line for line in machine.programs()), "its client")
    machine.gpus.xid(1, 119, "Timeout waiting for RPC from GSP!")
    assert "so its speed means nothing" in running.finish(1)

    found = {row["model"].removeprefix("acme/"): findings(row) for row in project.rows()}
    assert found["short"] >= {"short-output", "slow-kernels"}
    assert "wrong-answers" in found["nonsense"]
    assert "imbalance" in found["uneven"]
    assert found["faulty"] >= {"gpu-fault", "throttled"}
    assert not found["uneven"] & {"short-output", "slow-kernels", "wrong-answers", "gpu-fault", "throttled"}


@slow
def test_a_peer_to_peer_hang_falls_back_and_is_recorded(project, machine, study):
    study(tp=2)
    engine.steer(machine.host, p2p_hang=True)
    project.inventory("rtx5090", machine.host, rentbench_all_reduce_timeout_s=3)
    assert "without peer-to-peer" in project.run()
    (provenance,) = (record["provenance"] for record in project.records().values())
    assert provenance["p2p_disabled"] is True
    assert provenance["server_env"]["NCCL_P2P_DISABLE"] == "1"
    assert "--disable-custom-all-reduce" in provenance["server_command"]
    assert (provenance["interconnect"], provenance["driver"]) == ("pcie", hardware.DRIVER)
    assert [(row["verdict"], "no-peer-to-peer" in findings(row)) for row in project.rows()] == [("warning", True)]


@pytest.mark.extended
def test_on_nvlink_a_layout_without_peer_to_peer_loses_the_search_however_fast(project, hub, study):
    study(server_args={"--max-num-seqs": 16}, expert_parallel=False, waves=2)
    with rented(hardware.HGX_H100) as machine:
        engine.steer(machine.host, p2p_hang=True, token_seconds=0.002, capacity_by_tp={"1": 4, "2": 64})
        project.inventory("h100", machine.host, rentbench_all_reduce_timeout_s=2)
        project.run("--tune")
        assert all("--gpu-memory-utilization" not in call["argv"] for call in engine.calls(machine.host, "serve"))
    (best,) = project.rows("summary")
    fastest = max(project.rows(), key=lambda row: float(row["output_tok_s"]))
    assert (fastest["tp"], fastest["verdict"], "no-peer-to-peer" in findings(fastest)) == ("2", "invalid", True)
    assert (best["tp"], best["pp"]) == ("1", "1")
    assert [row["tp"] for row in project.rows()].count("2") == 1


@slow
@pytest.mark.parametrize("offset", [0, 2], ids=["NGINX's", "a replica's"])
def test_a_port_that_someone_else_has_is_named_and_nothing_is_measured(project, machine, study, offset):
    study()
    with socket.create_server(("127.0.0.1", machine.host.base_port + offset)) as theirs:
        output = project.run(status=1)
        assert f"Port {theirs.getsockname()[1]} cannot be used (Address already in use" in output
    assert "Set rentbench_port" in output
    assert (project.records(), machine.programs()) == ({}, [])


@pytest.mark.extended
def test_more_requests_are_in_flight_than_a_login_may_open_files(project, machine, study):
    study(gpus=1, concurrency=[1500], waves=1, workload={"input_len": 16, "output_len": 8})
    engine.steer(machine.host, capacity=1500, token_seconds=0.6)
    machine.host.write("/etc/security/limits.d/tests.conf", "* soft nofile 1024\n")
    project.run()
    assert [(row["completed"], row["failed"]) for row in project.rows()] == [("1500", "0")]
    (samples,) = project.records("samples.json").values()
    assert max(filter(None, samples["replicas"][0]["running"])) > 1024


@pytest.mark.extended
def test_conversations_are_held_to_the_concurrency_and_a_store_leaves_nothing_behind(project, machine, study):
    workload = {"kind": "multi-turn", "turns": 3, "input_len": 64, "output_len": 8, "think_time_s": 0.3}
    variants = {"sticky": {"routing": "sticky"}, "shared": {"kv_cache": "folder", "kv_memory_gb": 0.001}}
    study(workload=workload, concurrency=[6], waves=2, variants=variants)
    project.run()

    turns = engine.calls(machine.host, "turn")
    sessions = [turn["session"] for turn in turns]
    assert (len(turns), len(set(sessions))) == (2 * 2 * 6 * 3, 2 * 2 * 6)
    assert max(len(set(sessions[:at]) & set(sessions[at:])) for at in range(len(sessions))) == 6
    homes = {(turn["session"], turn["pid"]) for turn in turns[: len(turns) // 2]}
    assert sorted(Counter(pid for _, pid in homes).values()) == [6, 6]
    assert {(row["variant"], row["repeats"], row["num_prompts"]) for row in project.rows("summary")} == {
        (variant, "2", "6") for variant in variants
    }
    assert "vllm" not in machine.host.run("ls /dev/shm")
    assert "run 1" not in project.run()


@pytest.mark.extended
def test_tuning_finds_the_best_layout_and_drops_a_loser_after_one_run(project, machine, study):
    study(server_args={"--max-num-seqs": 16}, expert_parallel=False)
    engine.steer(machine.host, token_seconds=0.004, capacity_by_tp={"1": 4, "2": 32})
    project.run("--tune")
    (best,) = project.rows("summary")
    assert (best["tp"], best["replicas"]) == ("2", "1")
    assert int(best["concurrency"]) >= 32
    assert [row["concurrency"] for row in project.rows() if row["pp"] == "2"] == ["16"]


@slow
def test_load_probes_steer_tuning_and_only_the_winner_gets_a_run(project, machine, study):
    workload = {"input_len": 64, "output_len": 128}
    study(server_args={"--max-num-seqs": 32}, expert_parallel=False, workload=workload, min_duration_s=3)
    engine.steer(machine.host, token_seconds=0.004, capacity_by_tp={"1": 4, "2": 32})
    project.run("--tune")
    (best,) = project.rows("summary")
    assert (best["tp"], best["concurrency"]) == ("2", "32")
    assert {row["tp"] for row in project.rows()} == {"2"}
    assert {(row["tp"], row["pp"]) for row in project.rows("probes")} >= {("1", "1"), ("2", "1")}
    assert "did not get to it" not in (project.results / "report.md").read_text()
    starts = len(engine.calls(machine.host, "serve"))
    assert "load probe 1" not in project.run("--tune")
    assert len(engine.calls(machine.host, "serve")) == starts


@pytest.mark.extended
def test_a_budget_gives_up_refinement_before_it_gives_up_a_cell(project, machine, study):
    """The machine costs $1 a second, and a start is expected to take about 155 s."""
    study({"id": "acme/one", "repeats": 100}, "acme/two", env={"STANDIN_TOKEN_SECONDS": 0.02})
    assert "not expected to fit" in project.run("--price", "rtx5090=900", "--budget", "100", "--out", "none", status=1)
    assert engine.calls(machine.host, "serve") == []

    assert "the budget allows no further run" in project.run("--price", "rtx5090=900", "--budget", "$230")
    runs = [row["model"] for row in project.rows()]
    assert 1 <= runs.count("acme/one") < 20
    assert runs.count("acme/two") == 1


@pytest.mark.extended
def test_finished_models_make_way_and_nothing_else_does(project, machine, study, hub):
    study("acme/one", "acme/two", "acme/three")
    hub.weights_bytes = 40 * 2**20
    machine.host.run("mkdir -p /mnt/small && mount -t tmpfs -o size=100M,mode=777 small /mnt/small")
    machine.host.run("mkdir /mnt/small/theirs && echo mine > /mnt/small/theirs/config.json")
    try:
        project.inventory("rtx5090", machine.host, rentbench_models_dir="/mnt/small", rentbench_doctor_ignore=["disk"])
        project.run()
        assert machine.host.run("ls /mnt/small").split() == ["acme--three", "acme--two", "theirs"]
    finally:
        machine.host.run("umount --lazy /mnt/small")
    assert [len(hub.downloads(f"acme/{name}")) for name in ("one", "two", "three")] == [1, 1, 1]
    order = [seen.path for seen in hub.requests if seen.path.endswith(".safetensors") and seen.method == "GET"]
    assert [path.split("/")[2] for path in order] == ["one", "two", "three"]


@pytest.mark.extended
def test_the_playbooks_work_one_by_one_and_a_second_sweep_is_refused(project, machine, study):
    study()
    project.playbook("playbooks/provision.yml")
    assert "changed=0" in project.playbook("playbooks/provision.yml")
    project.playbook("playbooks/serve.yml")
    assert "changed=0" in project.playbook("playbooks/serve.yml")

    assert "This machine is in use" in project.run("--out", "elsewhere", "--set", "repeats=2", status=1)
    assert "replica-1: (EngineCore) INFO GPU KV cache size" in project.rentbench(
        "logs", "-i", "hosts.yml", "--no-follow"
    )
    project.playbook("playbooks/bench.yml")
    assert len(project.records()) == 1
    assert "stopped" in project.rentbench("stop", "-i", "hosts.yml")
    assert machine.programs() == []


def test_doctor_names_the_fault_and_a_sweep_does_not_begin(project, machine, study):
    study()
    assert "fit to measure on" in project.rentbench("doctor", "-i", "hosts.yml")
    machine.gpus.occupy(1, 20000)
    (examined,) = json.loads(project.rentbench("doctor", "-i", "hosts.yml", "--json", status=1))["hosts"]
    (finding,) = (finding for finding in examined["findings"] if finding["severity"] == "error")
    assert (examined["fit"], "python3" in finding["message"]) == (False, True)
    assert finding["remedy"] in project.run(status=1)
    assert engine.calls(machine.host, "serve") == []


@pytest.mark.extended
def test_the_runner_works_on_the_host_itself_with_an_unlisted_gpu_type(project, hub, study):
    """It needs only a group and a price; the probe counts the GPUs. Ending it would delete the results."""
    study(gpus=[], on_finish="cp $RENTBENCH_RESULTS/report.html ended-here")
    local = {"ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3"}
    binds = {ROOT, BIN.parent, Path(sys.base_prefix), project.folder} - {Path("/usr")}
    unlisted = hardware.Machine("NVIDIA L40", "26b5", 2, 46068, 300.0)
    with rented(unlisted, container=True, binds=sorted(binds)) as machine:
        given = {"rentbench_price": 0.8, "rentbench_port": machine.host.base_port, "rentbench_on_idle": "true"}
        project.inventory("l40", ("here", local), **given)
        env = [f"{name}={value}" for name, value in project.env.items()]
        run = ["env", "-C", str(project.folder), "SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt", *env]
        output = machine.host.run([*run, str(BIN / "rentbench"), "run", "-i", "hosts.yml"])
        assert machine.programs() == []
        for command in ("on_finish", "on_idle"):
            assert f"so {command} is held back" in output.partition("provision:")[0]
        assert "here was not ended: it holds the results folder." in output
        assert (ended(project), status(project)["hosts"][0]["billing"]) == (set(), True)

        project.inventory("l40", ("here", machine.host.inventory_vars()), **given)  # over SSH, it is the same machine
        assert "here was not ended: it holds the results folder." in project.run()
        (project.results / "report.html").unlink()
        project.inventory(
            "l40", ("here", machine.host.inventory_vars()), **given, rentbench_on_finish_saves_results=True
        )
        assert "Still billing" not in project.run()
    assert ended(project) == {"here"}
    assert "measure: run 1: concurrency 8" in output
    (row,) = project.rows()
    assert (row["gpu"], row["gpu_name"], row["replicas"], row["usd_per_hour"]) == ("l40", "NVIDIA L40", "2", "1.6")
