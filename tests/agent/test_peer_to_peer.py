import pytest

from rentbench.plugins.plugin_utils.records.record import Provenance


@pytest.mark.parametrize(("interconnect", "ends"), [("nvlink", True), ("pcie", False)])
def test_a_layout_without_peer_to_peer_ends_after_one_run_only_on_nvlink(server, interconnect, ends):
    server.provenance = lambda: Provenance(interconnect=interconnect, p2p_disabled=True)
    trial, error = server.measure()
    assert (trial.crashed, "only one was made" in (error or "")) == (False, ends)
