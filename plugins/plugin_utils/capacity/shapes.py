"""Find a model's shape: in the catalogue, in a folder, or on the Hub."""

import json
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from ..config import catalogue
from ..config.model_shape import ModelShape
from ..errors import InputError
from ..protocol.weights import HUB_TIMEOUT_S, config_file, listing, refusal
from .model_config import from_config

_QUANTISATION_FILE = "hf_quant_config.json"  # where NVIDIA's older checkpoints keep their settings


@cache
def look_up(model: str, revision: str = "") -> ModelShape | None:
    """Find a model's shape. Return None if the Hub is out of reach, or the folder is on another machine."""
    if listed := catalogue.model_shape(model):
        return listed
    try:
        return _from_folder(Path(model)) if model.startswith("/") else _from_hub(model, revision)
    except json.JSONDecodeError as error:
        raise InputError(f"The configuration of {model} is damaged ({error}). Download it again.") from None


def _from_files(config_name: str, sizes: Mapping[str, int], read: Callable[[str], bytes]) -> ModelShape | None:
    config = json.loads(read(config_name))
    if _QUANTISATION_FILE in sizes and isinstance(config, dict) and not config.get("quantization_config"):
        stated = json.loads(read(_QUANTISATION_FILE))
        settings = stated.get("quantization") if isinstance(stated, dict) else None
        if isinstance(settings, dict):
            # Its group size is left out, since that would change the layouts of stored runs.
            config["quantization_config"] = settings | {"group_size": None}
    return from_config(config, sizes)


def _from_folder(folder: Path) -> ModelShape | None:
    sizes = {path.name: path.stat().st_size for path in folder.glob("*") if path.is_file()}
    config = config_file(sizes)
    return _from_files(config, sizes, lambda name: (folder / name).read_bytes()) if config else None


def _from_hub(model: str, revision: str) -> ModelShape | None:
    import httpx2
    from huggingface_hub import hf_hub_download

    try:
        commit, sizes = listing(model, revision)
        config = config_file(sizes)
        if not config:
            raise InputError(f"{model} has no config.json or params.json. Choose a repository of safetensors weights.")
        with tempfile.TemporaryDirectory() as scratch:

            def read(name: str) -> bytes:
                path = hf_hub_download(model, name, revision=commit, local_dir=scratch, etag_timeout=HUB_TIMEOUT_S)
                return Path(path).read_bytes()

            return _from_files(config, sizes, read)
    except (OSError, httpx2.HTTPError) as error:
        if reason := refusal(model, error):
            raise InputError(reason) from None
        return None


def name_of(model: str, revision: str) -> str:
    return f"{model}@{revision}" if revision else model
