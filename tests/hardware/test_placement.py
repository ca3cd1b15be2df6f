import pytest

from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.hardware.placement import GpuGroup, place
from support import probes
from support.hardware import HGX_B200, PRO_6000, RTX_4090

NODE_0, NODE_1 = tuple(range(32)), tuple(range(32, 64))


def gpus(groups):
    return [group.gpus for group in groups]


def test_a_replica_is_bound_to_its_node_unless_it_spans_both():
    probe = probes.sound(HGX_B200)
    assert place(probe, 8, 4) == [
        GpuGroup((0, 1, 2, 3), 0, NODE_0, "nvlink"),
        GpuGroup((4, 5, 6, 7), 1, NODE_1, "nvlink"),
    ]
    assert place(probe, 8, 8) == [GpuGroup(tuple(range(8)), None, (), "nvlink")]


def test_a_cell_smaller_than_the_machine_takes_part_of_it():
    assert place(probes.sound(PRO_6000), 2, 1) == [GpuGroup((0,), 0, NODE_0, "pcie"), GpuGroup((1,), 0, NODE_0, "pcie")]
    assert gpus(place(probes.sound(PRO_6000), 8, 3)) == [(0, 1, 2), (4, 5, 6)]


def test_nvlink_beats_a_switch_and_the_order_of_indices():
    table = """\tGPU0\tGPU1\tGPU2\tGPU3\tCPU Affinity\tNUMA Affinity
GPU0\t X \tPIX\tNODE\tNV4\t0-31\t0
GPU1\tPIX\t X \tNV4\tNODE\t0-31\t0
GPU2\tNODE\tNV4\t X \tPIX\t0-31\t0
GPU3\tNV4\tNODE\tPIX\t X \t0-31\t0"""
    probe = probes.with_topology(RTX_4090, table)
    assert [(group.gpus, group.link) for group in place(probe, 4, 2)] == [((0, 3), "nvlink"), ((1, 2), "nvlink")]
    assert place(probe, 4, 4)[0].link == "pcie"


def test_without_a_topology_gpus_go_in_order_and_unbound():
    probe = probes.with_gpus(probes.sound(RTX_4090), links=[], numa_node=None)
    assert place(probe, 4, 2) == [GpuGroup((0, 1), None, (), None), GpuGroup((2, 3), None, (), None)]


def test_binding_never_starves_a_replica():
    near, far = place(probes.sound(RTX_4090, cpus=list(range(33))), 4, 2)
    assert (near.cpus, far.cpus) == (NODE_0, ())


def test_too_few_gpus_is_an_error():
    with pytest.raises(InputError, match="needs 8 GPUs, and nvidia-smi lists 4"):
        place(probes.sound(RTX_4090), 8, 1)
