"""What real hosts printed, through the probe's parsers to placements and findings."""

import re
from dataclasses import replace

import pytest

from rentbench.plugins.module_utils import nvidia, smi
from rentbench.plugins.module_utils.commands import Printout
from rentbench.plugins.plugin_utils.config.catalogue import gpu_id, gpu_types
from rentbench.plugins.plugin_utils.hardware.doctor import examine
from rentbench.plugins.plugin_utils.hardware.placement import place
from support.hardware import HGX_B200, HGX_H100, HGX_H200, PRO_6000, RTX_4090, RTX_5090
from support.probes import bare, changed, sound, with_gpus, with_topology

FOURS = [(0, 1, 2, 3), (4, 5, 6, 7)]
A100 = replace(RTX_4090, name="NVIDIA A100 80GB PCIe", device="20b5")


def groups(probe, size):
    return [group.gpus for group in place(probe, len(probe["gpus"]), size)]


def findings(probe, machine):
    return examine(probe, gpu_id(machine.name), None, 0)


def answered(probe, reply):
    """As the probe would be, had nvidia-smi's first query got this reply."""
    return changed(probe, smi=smi.summarize(reply, *[Printout(0)] * 4)["smi"])


def logged(probe, text):
    return changed(probe, kernel={"log": nvidia.parse_kernel_log(text)})


@pytest.mark.parametrize(
    ("file", "machine", "size", "expected"),
    [
        ("topo-8xpro6000-pcie-2numa.raw.txt", PRO_6000, 2, [(0, 1), (2, 3), (4, 5), (6, 7)]),
        ("topo-8xpro6000-pcie-2numa.raw.txt", PRO_6000, 4, FOURS),
        ("topo-8x4090-pcie-2numa.txt", replace(RTX_4090, count=8), 4, FOURS),
        ("topo-8xh100-sxm-2numa-10nic.partial.txt", HGX_H100, 4, FOURS),
        ("topo-8xh100-sxm-vm.txt", HGX_H100, 4, FOURS),
        ("topo-8xb200.txt", HGX_B200, 4, FOURS),
        ("topo-4xa100-pcie-nvlink-pairs.txt", A100, 2, [(0, 1), (2, 3)]),
        ("topo-5gpu-pcie-uneven-numa.spaces.txt", PRO_6000, 2, [(1, 2), (3, 4)]),
        ("topo-5gpu-pcie-uneven-numa.spaces.txt", PRO_6000, 4, [(1, 2, 3, 4)]),
        ("topo-2x5090.txt", RTX_5090, 2, [(0, 1)]),
        ("topo-1xh200.raw.txt", HGX_H200, 1, [(0,)]),
    ],
)
def test_placements(real, file, machine, size, expected):
    probe = with_topology(machine, real(file))
    assert groups(probe, size) == expected
    assert findings(probe, machine) == []


def test_fours_are_on_their_own_nodes(real):
    probe = with_topology(PRO_6000, real("topo-8xpro6000-pcie-2numa.raw.txt"))
    assert [group.numa_node for group in place(probe, 8, 4)] == [0, 1]


def with_last_rows(text, row):
    """Fills in the rows of a table that was cut off, from a row like them."""
    have = len(re.findall(r"^GPU\d", text, re.MULTILINE))
    return "\n".join([text.rstrip("\n"), *(row(index) for index in range(have, 8))])


def test_a_gpu_that_lost_its_nvlink(real):
    def row(index):
        links = ["X" if other == index else "SYS" if other == 2 else "NV18" for other in range(8)]
        return "    ".join([f"GPU{index}", *links, *["SYS"] * 12, "56-111,168-223", "1", "N/A"])

    header = ["", *(f"GPU{n}" for n in range(8)), *(f"NIC{n}" for n in range(12)), "CPU Affinity", "NUMA Affinity"]
    table = with_last_rows(real("topo-8xb200-gpu2-nvlink-down.partial.txt"), row)
    probe = with_topology(HGX_B200, f"{'    '.join(header)}\n{table}")

    (finding,) = findings(probe, HGX_B200)
    assert (finding.name, finding.severity) == ("nvlink", "error")
    assert "missing on GPU 2:" in finding.message
    assert [group.link for group in place(probe, 8, 4)] == ["pcie", "nvlink"]


def test_nodes_are_read_despite_an_empty_column(real):
    def row(index):
        return "\t".join([f"GPU{index}", *["NV18"] * 7, " X ", *["NODE"] * 6, "1", "1", "", "N/A"])

    probe = with_topology(HGX_H100, with_last_rows(real("topo-8xnv18-empty-cpu-affinity.partial.txt"), row))
    assert [(group.gpus, group.numa_node, len(group.cpus)) for group in place(probe, 8, 4)] == [
        (FOURS[0], 0, 32),
        (FOURS[1], 1, 32),
    ]


@pytest.mark.parametrize(
    ("file", "fields"),
    [
        ("cell-gpu-requires-reset-h100.csv", ["index", "temperature.gpu", "utilization.gpu", "memory.used"]),
        ("cell-gpu-requires-reset-pstate.csv", ["name", "pstate", "power.limit"]),
    ],
)
def test_a_cell_that_asks_for_a_reset_is_a_fault(real, file, fields):
    (row,) = smi.parse_rows(real(file), fields)
    probe = with_gpus(sound(HGX_H100), 0, fault=smi.parse_gpu(row)["fault"])
    assert [finding.name for finding in findings(probe, HGX_H100)] == ["gpu-fault"]


def test_a_partitioned_gpu_is_not_the_whole_one(real):
    (row,) = smi.parse_rows(real("cell-na-partitioned-gpu.csv"), ["memory.used", "memory.total", "name"])
    gpu = smi.parse_gpu(row)
    probe = with_gpus(sound(HGX_H100), name=gpu["name"], used_mib=gpu["used_mib"])
    assert [finding.name for finding in findings(probe, HGX_H100)] == ["gpu-type"]


def test_a_lost_handle_is_a_fault_though_nvidia_smi_succeeds(real):
    probe = answered(sound(HGX_H100), Printout(0, real("err-device-handle.txt")))
    (finding,) = findings(probe, HGX_H100)
    assert (finding.name, "0000:28:00.0" in finding.message) == ("gpu-fault", True)


@pytest.mark.parametrize("code", [79, 119, 154])
def test_xids(real, code):
    found = findings(logged(sound(HGX_H100), real(f"dmesg-xid-{code}.txt")), HGX_H100)
    assert {(finding.name, finding.severity, f"Xid {code}:" in finding.message) for finding in found} == {
        ("xid", "error", True)
    }


@pytest.mark.parametrize(
    ("file", "expected"), [("dmesg-flr-gb202.txt", ["gpu-unresponsive"]), ("dmesg-flr-full-sequence-NOT-a-gpu.txt", [])]
)
def test_a_failed_reset_counts_only_on_a_gpu(real, file, expected):
    probe = with_gpus(sound(RTX_5090), 3, bus_id="0000:81:00.0")
    probe["pci_gpus"][3]["bus_id"] = "0000:81:00.0"
    assert [finding.name for finding in findings(logged(probe, real(file)), RTX_5090)] == expected


def test_each_driver_and_fabric_failure_has_its_own_remedy(real):
    unlisted = sound(HGX_B200, gpus=[], smi={"status": "failed"})
    journal = {"running": False, "log": real("journal-fabricmanager-mismatch.txt").splitlines()}
    unknown_card = [{**card, "device": "3182"} for card in unlisted["pci_gpus"]]
    closed = changed(unlisted, driver={"open": False}, pci_gpus=unknown_card)
    probes = {
        "driver-mismatch": answered(unlisted, Printout(18, real("err-driver-mismatch.txt"))),
        "driver-api-mismatch": logged(unlisted, real("dmesg-api-mismatch.txt")),
        "driver-closed": logged(closed, real("dmesg-blackwell-needs-open-modules.txt")),
        "driver-missing": answered(bare(HGX_B200), Printout(9, real("err-no-driver.txt"))),
        "fabric-mismatch": with_gpus(sound(HGX_B200, fabric_manager=journal), fabric_state="In Progress"),
    }
    found = [finding for probe in probes.values() for finding in examine(probe, "unlisted", 8, 0)]
    assert [finding.name for finding in found] == list(probes)
    assert len({finding.remedy for finding in found}) == len(probes)


@pytest.mark.parametrize("file", ["query-gpu-all-fields-1xh100-sxm-590.csv", "query-gpu-all-fields-1xh200-590.csv"])
def test_every_field_that_the_probe_asks_for_is_real(real, file):
    fields = [field.split()[0] for field in real(file).splitlines()[0].split(", ")]
    (row,) = smi.parse_rows(real(file), fields)
    gpu = smi.parse_gpu(row)
    assert [key for key, value in gpu.items() if value is None] == ["fault"]
    assert gpu["memory_mib"] == gpu_types()[gpu_id(gpu["name"])].memory_mib
    assert (row["fabric.state"], row["fabric.status"]) == ("Completed", "Success")


def test_the_cuda_version(real):
    assert smi.summarize(*[Printout(0)] * 4, Printout(0, real("nvidia-smi-table-1xh200-590.txt")))["cuda"] == "13.1"
