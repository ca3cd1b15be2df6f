"""Whether a run's GPUs could reach each other directly."""

from collections.abc import Mapping

from .record import Provenance


def is_turned_off(env: Mapping[str, str]) -> bool:
    return env.get("NCCL_P2P_DISABLE", "0") != "0" or env.get("NCCL_P2P_LEVEL") in ("LOC", "0")


def is_broken(provenance: Provenance) -> bool:
    """Return whether the machine has no peer-to-peer, or it failed so that rentbench turned it off."""
    return bool(provenance.p2p_disabled or (provenance.peers and not provenance.peers.access))


def is_off(provenance: Provenance) -> bool:
    """Return whether peer-to-peer is broken, or the study's own env turned it off.

    A replica of one GPU records None, and has no peers.
    """
    has_peers = provenance.p2p_disabled is not None
    return has_peers and (is_broken(provenance) or is_turned_off(provenance.server_env or {}))


def lost_on_nvlink(provenance: Provenance) -> bool:
    """Return whether an NVLink machine ran without peer-to-peer.

    Its traffic then goes through host memory, so the run does not measure the machine that was rented.
    """
    return is_off(provenance) and provenance.interconnect == "nvlink"
