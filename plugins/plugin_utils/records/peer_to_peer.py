"""Whether a run's GPUs could reach each other directly."""

from collections.abc import Mapping

from .record import Provenance


def is_turned_off(env: Mapping[str, str]) -> bool:
    return env.get("NCCL_P2P_DISABLE", "0") != "0" or env.get("NCCL_P2P_LEVEL") in ("LOC", "0")


def is_off(provenance: Provenance) -> bool:
    """Return whether rentbench's fallback or the study's own env turned peer-to-peer off.

    A replica of one GPU records None, and has no peers.
    """
    fallback = provenance.p2p_disabled
    return fallback is not None and (fallback or is_turned_off(provenance.server_env or {}))


def lost_on_nvlink(provenance: Provenance) -> bool:
    """Return whether an NVLink machine ran without peer-to-peer.

    Its traffic then goes through host memory, so the run does not measure the machine that was rented.
    """
    return is_off(provenance) and provenance.interconnect == "nvlink"
