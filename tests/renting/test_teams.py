"""Renting a team, with the real SkyPilot, vllm-router and firewall, and stand-ins for the GPUs and the engine."""

import pytest

from support import engine
from support.clouds import catalogue
from support.faults import status

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skypilot")]


def test_two_rented_machines_serve_one_replica_and_then_split_the_prefill(project, cloud):
    """Peer-to-peer hangs inside each, and they have no RDMA ports, so NCCL has to do without both."""
    project.study({"id": "acme/one", "nodes": 2}, {"id": "acme/one", "prefill": {"gpus": 4}}, gpus=4)
    project.write("group_vars/all.yml", {"rentbench_all_reduce_timeout_s": 6, "rentbench_min_link_gbit_s": 0})
    cloud.stock = {"gpu_4x_rtx5090": [catalogue.REGIONS["lambda"][1]]}
    cloud.defects = {"gpu_4x_rtx5090": lambda instance: engine.steer(instance.gpus.host, rdma_hang=True, p2p_hang=True)}
    command = ["run", "study.yml", *["--rent", "rtx5090:4"] * 2, "--budget", 50, "--yes", "--out", project.results]
    output = project.rentbench(*command)

    assert (cloud.listed(), output.count("Released: lambda lists no rentbench-")) == ([], 2)
    assert [host["billing"] for host in status(project)["hosts"]] == [False, False]
    rows = [(row["gpus"], row["nodes"], row["prefill_gpus"], row["usd_per_hour"]) for row in project.rows()]
    assert rows == [("8", "2", "", "6.4"), ("8", "1", "4", "6.4")]
    assert "invalid" not in [row["verdict"] for row in project.rows()]
    for name, record in project.records().items():
        samples, made = project.records("samples.json")[name], record["provenance"]
        assert [len(host["gpus"]) for host in (samples, *samples["members"].values())] == [4, 4]
        assert made["link"]["firewall"]
        disabled = [one["server_env"].get("NCCL_IB_DISABLE") for one in (made, *made["members"].values())]
        assert disabled == [None if record["prefill"] else "1"] * 2
    checks = [call["env"] for call in engine.calls(cloud.instances[0].gpus.host, "link-check")]
    assert [env.get("NCCL_P2P_DISABLE") for env in checks] == ["1"] * 4 + [None]
    assert project.rentbench(*command).count("is not rented, since no cell is left for it") == 2
