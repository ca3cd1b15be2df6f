"""What to tell a user who wrote a key that its place does not have."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from ..errors import suggest
from ..records.workload import DERIVED, Workload
from . import server_flags
from .settings import Settings

_ELSEWHERE = {
    "not allowed here. It belongs at the top of the study.": (
        *("models", "variants", "prices", "gpu_types", "perplexity_text", "on_finish", "estimates"),
    ),
    "not allowed here. It belongs in a model's entry under `models`.": (
        "id",
        "revision",
        "family",
        "trust_remote_code",
    ),
    "not allowed here. It belongs at the top of the study, or in a model's entry.": ("per_gpu",),
    "unknown key. A study lists its models under `models`, each with an `id`. --only chooses among them.": (
        "model",
        "name",
    ),
    "unknown key. A host's group in the inventory names its GPU type, and `gpus` is the number to use.": ("gpu",),
    "unknown key. Write `prices: {GPU: USD}` at the top of the study, or use --price GPU=USD.": ("price",),
    "unknown key. To measure a server that is already running, give its address with --url.": ("url", "base_url"),
}


def explain(key: str, parents: Sequence[int | str], schema: type[BaseModel]) -> str:
    """Say where a key belongs, or else what its place takes. `parents` are the keys that lead to that place."""
    allowed = _keys_at(parents, schema)
    if not Settings.model_fields.keys() <= allowed:
        outside = " The setting of that name goes one level further out." if key in Settings.model_fields else ""
        return f"unknown key. {suggest(key, allowed)}{outside}"
    if key in Workload.model_fields.keys() - DERIVED:
        return f"belongs in the workload. Write `workload: {{{key}: ...}}`."
    for text, names in _ELSEWHERE.items():
        if key in names:
            return text
    flag = "--" + key.lstrip("-").replace("_", "-")
    for table in server_flags.tables().values():
        if flag in table.spellings:
            remedy = table.remedy(flag) or f"Write `server_args: {{{flag}: ...}}`."
            return f"unknown key. {flag} is a flag of `{table.command}`. {remedy}"
    return f"unknown key. {suggest(key, allowed)}"


def _keys_at(parents: Sequence[int | str], schema: type[BaseModel]) -> set[str]:
    whole = schema.model_json_schema()

    def followed(node: dict[str, Any]) -> dict[str, Any]:
        return dict(whole["$defs"][node["$ref"].rpartition("/")[2]]) if "$ref" in node else node

    place = followed(whole)
    for step in parents:
        inner = place.get("properties", {}).get(step) or place.get("items") or place["additionalProperties"]
        place = followed(inner.get("anyOf", [inner])[0])  # the others stand for None
    return set(place["properties"]) - set(DERIVED)
