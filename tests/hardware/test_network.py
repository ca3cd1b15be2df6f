"""Finding the network between a team's machines."""

import json
import subprocess
import sys

import pytest

from rentbench.plugins.module_utils import network as survey
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.hardware import network
from support import island
from support.project import ROOT

DOCKER = ("docker0", "172.17.0.1/16", None)


def chosen(*hosts, stated={}):  # noqa: B006 - it is only read
    """Each host's first interface has its default route."""
    probes = {
        f"h{number}": {
            "interfaces": [
                {"name": name, "address": address, "speed_mbit_s": speed, "default_route": not place}
                for place, (name, address, speed) in enumerate(own)
            ]
        }
        for number, own in enumerate(hosts)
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
        script = "import json, plugins.module_utils.network as n; print(json.dumps(n.survey()))"
        found = json.loads(subprocess.check_output([*inside, sys.executable, "-c", script], cwd=ROOT))
    described = [(one["name"], one["address"], one["default_route"]) for one in found["interfaces"]]
    assert (described, found["public_address"]) == ([("eth0", f"{address}/24", True)], public)


def test_only_active_infiniband_ports_count_and_all_rdma_traffic_does(tmp_path):
    """The files are those of the kernel's Documentation/ABI/stable/sysfs-class-infiniband."""
    ports = {
        "mlx5_0": ("InfiniBand", "4: ACTIVE"),
        "mlx5_1": ("InfiniBand", "1: DOWN"),
        "mlx5_2": ("Ethernet", "4: ACTIVE"),
    }
    for device, (layer, state) in ports.items():
        (port := tmp_path / device / "ports/1").joinpath("counters").mkdir(parents=True)
        files = {
            "link_layer": layer,
            "state": state,
            "counters/port_xmit_data": 10,
            "counters/port_rcv_data": "N/A (no PMA)",
        }
        for name, text in files.items():
            (port / name).write_text(f"{text}\n")
    assert (survey.infiniband_ports(tmp_path), survey.rdma_bytes(tmp_path)) == (["mlx5_0:1"], (120, 0))
