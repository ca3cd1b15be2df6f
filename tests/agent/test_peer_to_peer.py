import pytest

from rentbench.plugins.plugin_utils.records.record import Peers, Provenance


@pytest.mark.parametrize(("interconnect", "ends"), [("nvlink", True), ("pcie", False)])
def test_a_layout_without_peer_to_peer_ends_after_one_run_only_on_nvlink(server, interconnect, ends):
    server.provenance = lambda: Provenance(interconnect=interconnect, p2p_disabled=True)
    trial, error = server.measure()
    assert (trial.crashed, "only one was made" in (error or "")) == (False, ends)


def test_so_does_one_whose_gpus_have_no_access_to_each_other_although_the_all_reduce_worked(server):
    peers = Peers(access=False, bus_gb_s=9)
    server.provenance = lambda: Provenance(interconnect="nvlink", p2p_disabled=False, peers=peers)
    assert "only one was made" in server.measure()[1]
