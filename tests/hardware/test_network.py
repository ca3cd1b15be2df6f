"""Finding the network between a team's machines."""

import json
import subprocess
import sys

import pytest

from rentbench.plugins.module_utils import network as survey
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.hardware import network
from support import hardware, hosts, island
from support.project import ROOT

DOCKER = ("docker0", "172.17.0.1/16", None)


def chosen(*machines, stated={}):  # noqa: B006 - it is only read
    """Each host's first interface has its default route."""
    probes = {
        f"h{number}": {
            "interfaces": [
                {"name": name, "address": address, "speed_mbit_s": speed, "default_route": not place}
                for place, (name, address, speed) in enumerate(own)
            ]
        }
        for number, own in enumerate(machines)
    }
    return [one["name"] for one in network.choose(probes, stated).values()]


def test_the_fastest_private_subnet_that_all_share_is_chosen():
    first = [("eth0", "8.8.8.8/24", 400_000), DOCKER, ("eth1", "10.0.0.1/24", 1000), ("ib0", "10.9.0.1/16", 200_000)]
    second = [("eno1", "8.8.8.9/24", 400_000), ("ib7", "10.9.3.2/16", 200_000), ("eno2", "10.0.0.2/24", 1000), DOCKER]
    assert chosen(first, second) == ["ib0", "ib7"]
    assert chosen(first, second, stated={"h0": "10.0.0.1"}) == ["eth1", "eno2"]
    assert chosen(first[:2], [second[0], DOCKER]) == ["eth0", "eno1"]


def test_hosts_that_cannot_be_on_one_network_are_told_so():
    with pytest.raises(InputError, match=r"not on one network: h0 has 172\.17\.0\.2, h1 has 172\.17\.0\.2"):
        chosen([("eth0", "172.17.0.2/16", None)], [("eth0", "172.17.0.2/16", None)])
    with pytest.raises(InputError, match=r"h0 lacks the address 10\.1\.1\.1\. It has 10\.0\.0\.1 on eth0"):
        chosen([("eth0", "10.0.0.1/24", None)], [("eth0", "10.0.0.2/24", None)], stated={"h0": "10.1.1.1"})


@pytest.mark.parametrize(("added", "public"), [("10.5.0.9/16", False), ("8.8.8.8/32", True), ("2600::9/64", True)])
def test_the_probe_agrees_with_the_kernel_on_a_closed_network(added, public):
    with island.made() as closed:
        address, namespace = closed.add_host()
        inside = ["nsenter", f"--net={namespace}"]
        subprocess.run([*inside, "ip", "address", "add", added, "dev", "eth0"], check=True)
        subprocess.run([*inside, "ip", "route", "add", "default", "via", island.GATEWAY], check=True)
        script = "import json, plugins.module_utils.network as n; print(json.dumps(n.survey(False)))"
        found = json.loads(subprocess.check_output([*inside, sys.executable, "-c", script], cwd=ROOT))
    described = [(one["name"], one["address"], one["default_route"]) for one in found["interfaces"]]
    assert (described, found["public_address"]) == ([("eth0", f"{address}/24", True)], public)


def add_port(sysfs, device, function, layer, state="4: ACTIVE", rate="400 Gb/sec (4X NDR)", vpd=b"ConnectX-7"):
    """The files are those of the kernel's Documentation/ABI/stable/sysfs-class-infiniband."""
    (port := sysfs / "infiniband" / device / "ports/1").joinpath("counters").mkdir(parents=True)
    counters = {"counters/port_xmit_data": 10, "counters/port_rcv_data": "N/A (no PMA)"}
    for name, text in ({"link_layer": layer, "state": state, "rate": rate} | counters).items():
        (port / name).write_text(f"{text}\n")
    (sysfs / function).mkdir()
    (sysfs / function / "vpd").write_bytes(b"\x82\x0a\x00" + vpd + b"\x90\xff")
    (port.parents[1] / "device").symlink_to(sysfs / function)


def test_only_active_ports_count_and_all_rdma_traffic_does(tmp_path):
    add_port(tmp_path, "mlx5_0", "0000:18:00.0", "InfiniBand")
    add_port(tmp_path, "mlx5_1", "0000:29:00.0", "InfiniBand", state="1: DOWN")
    add_port(tmp_path, "mlx5_2", "0000:3a:00.0", "Ethernet", rate="2.5 Gb/sec (1X SDR)")
    found = {"infiniband": ["mlx5_0:1"], "roce": ["mlx5_2:1"], "rdma_gbit_s": {"mlx5_0:1": 400, "mlx5_2:1": 2.5}}
    assert survey.rdma_ports(False, tmp_path / "infiniband") == found
    assert survey.rdma_bytes(tmp_path / "infiniband") == (120, 0)


def test_no_function_of_the_bridge_to_the_nvlink_switches_counts_although_only_some_are_marked(tmp_path):
    for number in range(4):
        vpd = b"MLX:MN=MLNX:SMDL=SW_MNG:MODL=C7010Z" if number < 2 else b"ConnectX-7"
        add_port(tmp_path, f"mlx5_{number}", f"0000:05:00.{number}", "InfiniBand", vpd=vpd)
    add_port(tmp_path, "mlx5_10", "0000:05:01.0", "Ethernet")
    found = survey.rdma_ports(False, tmp_path / "infiniband")
    assert (found["infiniband"], found["roce"]) == ([], ["mlx5_10:1"])


@pytest.mark.slow
def test_the_role_team_loads_peer_memory_and_installs_libraries_that_the_check_can_load(project):
    """The host has no card, so the probe is told of one, and the real libibverbs then lists none."""
    check = "from plugins.agent.team import rdma; print(rdma.problem(['mlx5_0:1']))"
    tasks = [
        {"set_fact": {"rentbench_probe": "{{ rentbench_probe | combine({'roce': ['mlx5_0:1']}) }}"}},
        {"import_role": {"name": "rentbench.gpu.team", "tasks_from": "install"}},
    ]
    play = project.write(
        "play.yml", [{"hosts": "all", "gather_facts": False, "roles": ["rentbench.gpu.probe"], "tasks": tasks}]
    )
    with hosts.systemd_host(binds=[ROOT / "plugins"]) as host:
        hardware.present(host, hardware.RTX_5090)
        project.inventory("rtx5090", host)
        problem = ["env", f"PYTHONPATH={ROOT}", "python3", "-B", "-c", check]
        assert host.run(problem).startswith("libibverbs is not installed")
        assert "changed=0" not in project.playbook(play)
        assert "libibverbs cannot open mlx5_0." in host.run(problem)
        assert "/libmlx5" in host.run("dpkg --listfiles ibverbs-providers")
        assert "nvidia_peermem" in host.run("ls /sys/module")
        assert "changed=0" in project.playbook(play)
