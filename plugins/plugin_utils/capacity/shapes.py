"""Find a model's shape: in the catalogue, in a folder, or on the Hub."""

import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..config import catalogue
from ..config.model_shape import ModelShape
from ..errors import InputError
from ..protocol.weights import HUB_TIMEOUT_S, config_file, lacks_mistral_weights, listing, needed_files, refusal
from . import checkpoint
from .config_keys import Config
from .model_config import from_config
from .model_task import SENTENCE_MODEL

_QUANTISATION_FILE = "hf_quant_config.json"  # where NVIDIA's older checkpoints keep their settings
_MODULES_FILE = "modules.json"  # of sentence-transformers
_LEAST_SHARE = 1 / 8  # of the size that a config gives. Files with less, which is two bits for 16, are not the weights.

Reader = Callable[[str], bytes]


@cache
def look_up(model: str, revision: str = "") -> ModelShape | None:
    """Find a model's shape. Return None if the Hub is out of reach, or the folder is on another machine."""
    if listed := catalogue.model_shape(model):
        return listed
    try:
        return _from_folder(Path(model)) if model.startswith("/") else _from_hub(model, revision)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"The configuration of {model} is damaged ({error}). Download it again.") from None


def _mapping(content: bytes) -> Config:
    parsed = json.loads(content)
    return parsed if isinstance(parsed, dict) else {}


def _config(sizes: Mapping[str, int], read: Reader) -> Config:
    name = config_file(sizes)
    config = _mapping(read(name)) if name else {}
    if _QUANTISATION_FILE in sizes and not config.get("quantization_config"):
        settings = _mapping(read(_QUANTISATION_FILE)).get("quantization")
        if isinstance(settings, dict):
            # Its group size is left out, since that would change the layouts of stored runs.
            return {**config, "quantization_config": settings | {"group_size": None}}
    return config


def _with_modules(shape: ModelShape, sizes: Mapping[str, int], read: Reader) -> ModelShape:
    """vLLM serves a model with a pooling module for embeddings, even if its architecture could generate."""
    pools = not shape.other_task and _MODULES_FILE in sizes and b'.Pooling"' in read(_MODULES_FILE)
    return replace(shape, other_task=SENTENCE_MODEL) if pools else shape


def _from_folder(folder: Path) -> ModelShape | None:
    def read(name: str) -> bytes:
        return (folder / name).read_bytes()

    sizes = needed_files({path.name: path.stat().st_size for path in folder.glob("*") if path.is_file()})
    if not (config_file(sizes) or any(map(checkpoint.has_weights, sizes))):
        return None
    small = (name for name in sizes if checkpoint.has_weights(name) and sizes[name] < checkpoint.POINTER_BYTES)
    pointed = {name: size for name in small if (size := checkpoint.pointed_size(read(name)))}
    index_name = checkpoint.index_file(sizes)
    index = _mapping(read(index_name)) if index_name and not checkpoint.pointed_size(read(index_name)) else {}
    shape = _from_download(_config(sizes, read), sizes | pointed, index)
    return _with_modules(replace(shape, weights_missing=shape.weights_missing or bool(pointed)), sizes, read)


def _from_download(config: Config, sizes: Mapping[str, int], index: Config) -> ModelShape:
    """Take the weights' size from their files if those are whole, and otherwise from their index or the config."""
    found, counted = from_config(config, sizes), from_config(config, {})
    is_whole = not (found.weights_missing or checkpoint.lacks_shards(sizes, index))
    if is_whole and found.size_gb >= _LEAST_SHARE * counted.size_gb:
        return found
    stated = checkpoint.stated_size(index)
    # A quantised copy often has the index of its original, with that one's size.
    if stated and (counted.is_guessed or not config.get("quantization_config")):
        found = from_config(config, {"model.safetensors": stated})
        if found.size_gb >= _LEAST_SHARE * counted.size_gb:
            return replace(found, weights_missing=True)
    return replace(found, weights_missing=True) if counted.is_guessed else counted


def _from_hub(model: str, revision: str) -> ModelShape | None:
    import httpx2
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError

    try:
        commit, sizes = listing(model, revision)
        if not config_file(sizes):
            raise InputError(f"{model} has no config.json or params.json. Choose a repository of safetensors weights.")
        with tempfile.TemporaryDirectory() as scratch:

            def read(name: str) -> bytes:
                path = hf_hub_download(model, name, revision=commit, local_dir=scratch, etag_timeout=HUB_TIMEOUT_S)
                return Path(path).read_bytes()

            shape = _with_modules(from_config(_config(sizes, read), sizes), sizes, read)
            return replace(shape, has_both_formats=lacks_mistral_weights(sizes))
    except HFValidationError:
        raise InputError(f"{model} is no id of the Hub. Write owner/name, or a folder's absolute path.") from None
    except (OSError, httpx2.HTTPError) as error:
        if reason := refusal(model, error):
            raise InputError(reason) from None
        return None


def name_of(model: str, revision: str) -> str:
    return f"{model}@{revision}" if revision else model
