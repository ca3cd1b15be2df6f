"""Upgrade what older releases stored, as it is read. No other module knows their formats, and no file is changed.

0.1.0   Records have no settings, and may quote secrets. Runs were measured by method 1. An imported run has only its
        file's name. sweep.json has no method and the notes in skipped.json have no setup, which their defaults cover.
0.2.0   A machine in plan.json has a `product`, and the entry of a URL has a machine that does not exist.
        Runs were batches, measured by method 2. Load probes steered a search, and have a folder of their own.
        Records and plan.json have the values of most headers.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel

from .. import secrets
from .record import METHOD, Record, Setup
from .window import Window

RUN_FOLDERS = ("runs", "probes")  # of a results folder. Only the first is written to.
_PROBE = "probe-"  # begins the key of a load probe

# The flags and variables that 0.1.0 passed by itself. Any others in a record came from the study.
_OWN_SERVER_FLAGS = {
    *("--host", "--port", "--served-model-name", "--revision", "--trust-remote-code", "--disable-uvicorn-access-log"),
    *("--tensor-parallel-size", "--pipeline-parallel-size", "--enable-expert-parallel", "--disable-custom-all-reduce"),
}
_OWN_CPU_FLAGS = {"--enforce-eager", "--load-format"}
_OWN_KV_STORE_FLAGS = {"--kv-transfer-config", "--no-enable-chunked-prefill"}
_OWN_CLIENT_FLAGS = {
    *("--base-url", "--backend", "--model", "--tokenizer", "--trust-remote-code", "--max-concurrency", "--num-prompts"),
    *("--ignore-eos", "--temperature", "--seed", "--extra-body", "--percentile-metrics", "--disable-tqdm"),
    *("--save-result", "--result-dir", "--result-filename", "--dataset-name"),
    *("--random-input-len", "--random-output-len", "--random-prefix-len"),
    *("--multi-turn", "--multi-turn-num-turns", "--multi-turn-delay-ms"),
    *("--prefix-repetition-prefix-len", "--prefix-repetition-suffix-len"),
    *("--prefix-repetition-num-prefixes", "--prefix-repetition-output-len"),
}
_OWN_VARIABLES = {
    *("VLLM_NO_USAGE_STATS", "DO_NOT_TRACK", "HF_HUB_OFFLINE", "VLLM_HOST_IP", "VLLM_PORT", "VLLM_CACHE_ROOT"),
    *("VLLM_HTTP_TIMEOUT_KEEP_ALIVE", "VLLM_ENGINE_READY_TIMEOUT_S", "VLLM_WORKER_SHUTDOWN_TIMEOUT_SECONDS"),
    *("VLLM_ENABLE_V1_MULTIPROCESSING", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "FLASHINFER_WORKSPACE_BASE"),
    *("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES"),
    *("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "NCCL_P2P_DISABLE", "NCCL_NVLS_ENABLE"),
}


def record(fields: dict[str, Any]) -> Record:
    """Read the fields of a record.json. Raises pydantic's ValidationError."""
    stored = Record.model_validate(secrets.hide_in_record(fields))
    if stored.key.startswith(_PROBE):
        stored = _as_search_run(stored, fields.get("evidence", {}).get("reading"))
    if stored.settings is not None:
        return stored
    if stored.origin == "imported":
        return stored.model_copy(update={"settings": {}, "is_settled": True})
    return stored.model_copy(update={"settings": _settings_from_commands(stored)})


class _Reading(BaseModel):
    rate: float
    ramp_s: float
    window_s: float
    backlog: bool
    fills_at: int


def _as_search_run(probe: Record, found: object) -> Record:
    """Return a load probe as a search run. It has a window without latencies, and no result of the client's."""
    evidence = probe.evidence
    if found:
        reading, workload = _Reading.model_validate(found), probe.workload
        requests_s = reading.rate / workload.output_len
        rates = {"output_tok_s": reading.rate, "total_tok_s": requests_s * workload.sequence_len}
        window = Window(ramp_s=reading.ramp_s, seconds=reading.window_s, requests_s=requests_s, **rates)
        evidence = evidence.model_copy(update={"window": window} | reading.model_dump(include={"backlog", "fills_at"}))
    return probe.model_copy(update={"measure": "probe", "is_search": True, "evidence": evidence})


def _settings_from_commands(stored: Record) -> dict[str, str]:
    made = stored.provenance
    if not made.server_command:
        return {}
    own = set(_OWN_SERVER_FLAGS)
    if stored.gpu == "cpu":
        own |= _OWN_CPU_FLAGS
    if stored.kv_cache != "none":
        own |= _OWN_KV_STORE_FLAGS
    usual = {"--gpu-memory-utilization": "0.9", "--max-model-len": str(stored.workload.context)}

    settings = {}
    if revision := _revision(stored.model, made.server_command):
        settings["revision"] = revision
    settings["vllm_version"] = (made.vllm or "").partition("+")[0]
    settings |= {flag: text for flag, text in _flags(made.server_command, own) if usual.get(flag) != text}
    settings |= {f"env {name}": text for name, text in (made.server_env or {}).items() if name not in _OWN_VARIABLES}
    settings |= {f"client {flag}": text for flag, text in _flags(made.client_command or (), _OWN_CLIENT_FLAGS)}
    if stored.kv_cache != "none":
        settings["kv_cache"] = stored.kv_cache
    return settings


def _revision(model: str, command: Sequence[str]) -> str:
    """Read it from the name of the folder that was served, such as `owner--name@refs--pr--1`."""
    if model.startswith("/") or len(command) < 3:
        return ""
    return PurePosixPath(command[2]).name.partition("@")[2].replace("--", "/")


def _flags(command: Sequence[str], without: Collection[str]) -> list[tuple[str, str]]:
    """Return a command's flags in sorted order, each with its values as one text."""
    found: dict[str, list[str]] = {}
    values: list[str] = []
    for word in command:
        if re.match(r"--?[A-Za-z]", word):
            values = found[word] = []
        else:
            values.append(word)
    return [(flag, " ".join(found[flag])) for flag in sorted(found) if flag not in without]


def is_outdated(setup: Setup) -> bool:
    """Return whether a measured run, or a plan for one, is of an older method. Its key may never be made again."""
    return setup.method < METHOD


def is_earlier_import(stored: Record, new: Record) -> bool:
    """Return whether 0.1.0 imported the same file. It read some files' GPUs and models less exactly."""
    return stored.is_settled and stored.provenance.source == _file_name(new)


def is_same_file(stored: Record, record: Record) -> bool:
    """Return whether a release after 0.1.0 imported the same file."""
    return not stored.is_settled and stored.provenance.source == record.provenance.source


def has_too_few_gpus(stored: Record, record: Record) -> bool:
    """Return whether an earlier release imported this file without the GPUs of its prefill context parallelism."""
    pcp = record.layout.pcp
    is_short = pcp is not None and (stored.gpu, stored.gpus * pcp) == (record.gpu, record.gpus)
    return is_short and is_same_file(stored, record)


def lacks_only_folders(stored: Record, new: Record) -> bool:
    """Return whether two imports differ only in that the stored one names its file without the folders."""
    bare = new.provenance.model_copy(update={"source": _file_name(new)})
    return bare != new.provenance and new.model_copy(update={"provenance": bare}) == stored


def _file_name(imported: Record) -> str:
    return (imported.provenance.source or "").rpartition("/")[2]


def wanted_cell(entry: object) -> object:
    """Upgrade an entry of plan.json. One that is damaged is passed on, for its reader to refuse."""
    if isinstance(entry, dict) and isinstance(entry.get("layouts"), list):
        entry = entry | {"layouts": list(map(_without_secrets, entry["layouts"]))}
    match entry:
        case {"layouts": [{"setup": {"settings": {"url": _}}}] as layouts, **rest}:
            return {**rest, "layouts": layouts, "machine": None}
        case {"machine": dict(machine), "mates": list(mates), **rest}:
            return {**rest, "machine": _machine(machine), "mates": list(map(_machine, mates))}
    return entry


def _without_secrets(layout: object) -> object:
    match layout:
        case {"setup": dict(setup), **rest}:
            return {**rest, "setup": secrets.hide_in_record(setup)}
    return layout


def _machine(machine: object) -> object:
    if not isinstance(machine, dict):
        return machine
    return {name: value for name, value in machine.items() if name not in ("product", "is_public")}
