"""The keys of cells, setups and runs: what counts as the same measurement.

Results folders store these keys, so none may change. A setting at its default adds nothing to a key, which lets a new
setting leave the old keys as they are.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `make test-gpu` runs without pydantic
    from .workload import Workload

DEFAULT_ENGINE = "vllm"


def digest(*parts: object) -> str:
    return _hash(parts, 16)


def _hash(value: object, length: int) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def cell(
    *,
    gpu: str,
    gpu_name: str | None,
    gpus: int,
    model: str,
    variant: str,
    workload: "Workload",
    offer: str = "",
    prefill: Sequence[object] = (),
    engine: str = DEFAULT_ENGINE,
) -> str:
    """Return the key of one exact GPU product and count, offer, model, workload, variant, prefill and engine."""
    unless_default = {name: value for name, value in (("offer", offer), ("prefill", prefill)) if value}
    if engine != DEFAULT_ENGINE:
        unless_default["engine"] = engine
    named = {"gpu": gpu, "gpus": gpus, "model": model, "variant": variant} | unless_default
    return digest(named, gpu_name, workload.model_dump(exclude_defaults=True))


def setup(
    cell_key: str,
    *,
    revision: str,
    layout: Mapping[str, object],
    source: str | Mapping[str, object],
    server_args: Sequence[str],
    env: Mapping[str, str],
    client: str,
    client_args: Mapping[str, object],
    kv_cache: str,
    kv_store: tuple[float | str, str, str],
    waves_apart: bool,
    routing: str,
    steady: bool,
    prefill: Sequence[object] = (),
) -> str:
    """Return the key of a cell in a layout, with every other setting that can move the result.

    `source` is the version of an engine that rentbench installs, or else the settings that say where it comes from.
    `kv_store` is a size, folder and export. `prefill` is the arguments and environment of separate prefill replicas.
    """
    served = cell_key, revision, layout, source, server_args, env
    store = kv_store if kv_cache != "none" else ()
    unless_default = {"waves apart": waves_apart, routing: routing != "least-busy", "steady": steady}
    extras = (name for name, applies in unless_default.items() if applies)
    return digest(*served, client, client_args, kv_cache, store, *extras, *prefill)


def tried_setup(base_key: str, server_args: Sequence[str]) -> str:
    """Return the key of a setup to which --tune has added a setting. It never equals one that a study states."""
    return digest(base_key, "tried", server_args)


def run(setup_key: str, load: int | str, size: int | tuple[int, float], repeat: int) -> str:
    """Return the key of one measurement of a setup, at a concurrency or at a rate, which is text.

    `size` is a number of prompts, or the waves and least duration that decide it.
    """
    return digest(setup_key, load, size, repeat)


def url_setup(cell_key: str, url: str, client_args: Mapping[str, object], *, waves_apart: bool, steady: bool) -> str:
    """Return the key of a setup at a URL. All that is known of the server is its address."""
    return digest(cell_key, url, client_args, waves_apart, *(["steady"] if steady else []))


def machine(host: str, gpu_uuids: Sequence[str]) -> str:
    """Return the key by which attempts are counted. Another machine at the same address has other GPUs."""
    return digest(host, gpu_uuids)


def imported_setup(cell_facts: Sequence[object], *stated: object) -> str:
    """Return the key of an imported setup.

    A file states less than a study does, so an imported setup never equals a measured one.
    """
    return _hash([cell_facts, *stated], 12)


def imported_run(cell_facts: Sequence[object], figures: Sequence[object]) -> str:
    """Return the key of an imported run.

    The part before the hyphen is the same for one result, however it was labelled on import.
    """
    return f"{_hash(figures, 12)}-{_hash(cell_facts, 6)}"
