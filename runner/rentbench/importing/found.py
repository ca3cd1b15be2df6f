"""One run, as an imported file describes it."""

import re
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.records.record import Logged, StatedLayout

TOOL = "tool"  # the setting that names it, unless it is vLLM's or SGLang's client
TENSORRT_LLM = "TensorRT-LLM"
Options = dict[str, str]  # flags, metadata and arguments alike, named as flags without the leading dashes


@dataclass(frozen=True)
class StatedSettings:
    """What a file states about how a run was made. Whatever it does not state is None."""

    model: str | None = None
    gpu: str | None = None  # as written
    gpus: int | None = None
    engine: str | None = None
    layout: StatedLayout = field(default_factory=StatedLayout)
    dataset: str | None = None  # where the lengths vary
    prompts: Literal["random", "shared"] | None = None  # shared ones are meant to be cached
    input_len: int | None = None
    output_len: int | None = None
    num_prompts: int | None = None
    concurrency: int | None = None
    started_at: str | None = None
    server_command: list[str] | None = None
    client_command: list[str] | None = None
    distinguishing: dict[str, Any] = field(default_factory=dict)  # runs are repeats only where these are equal
    names: tuple[str, ...] = ()  # labels and keys that may describe the run, as a file's name does
    notes: tuple[str, ...] = ()  # for the user

    def over(self, weaker: "StatedSettings") -> "StatedSettings":
        """Complete these settings with those of a less certain source."""
        either = {one.name: getattr(self, one.name) or getattr(weaker, one.name) for one in fields(self)}
        layout = weaker.layout.model_dump() | self.layout.model_dump(exclude_none=True)
        both: dict[str, Any] = {
            "layout": StatedLayout(**layout),
            "distinguishing": weaker.distinguishing | self.distinguishing,
            "names": self.names + weaker.names,
            "notes": self.notes + weaker.notes,
        }
        return StatedSettings(**either | both)


@dataclass(frozen=True)
class Found:
    figures: dict[str, Any]  # under the names in the JSON of vLLM's client
    settings: StatedSettings
    files: dict[str, str]  # the files to store beside the record
    is_wrapped: bool = False  # a script stored the figures, without the model that the client's own JSON names
    is_windowed: bool = False  # its total throughput need not follow from its counts
    logged: Logged | None = None


class NoResultError(InputError):
    """A file is not a benchmark's result at all, such as a server's log or a list of tasks."""


class CompanionError(InputError):
    """A known tool wrote a file beside its results, such as its log, its warm-up or a sum of its runs."""

    def __init__(self, tool: str, what: str, wanted: str) -> None:
        super().__init__(f"{tool}'s {what}, which is not read. Give {wanted}.")
        self.tool = tool


def whole_number(value: object) -> int | None:
    """Read a count above zero, written as a number or as text. Anything else gives None."""
    text = str(value).strip().removesuffix(".0")
    if not text.isdecimal() or len(text) >= 10:
        return None
    return int(text) or None


def number(value: object) -> float | None:
    try:
        return float(str(value))
    except ValueError:
        return None


def counted_hits(cached: object, input_tokens: object) -> Logged | None:
    """Return the evidence in a result's count of cached prompt tokens."""
    hits, tokens = number(cached) or 0, number(input_tokens) or 0
    return Logged(cached_share=min(1, hits / tokens)) if hits > 0 and tokens > 0 else None


def first_count(options: Options, *names: str) -> int | None:
    return next(filter(None, (whole_number(options.get(name)) for name in names)), None)


def option_name(spelling: str) -> str:
    return spelling.lstrip("-").replace("_", "-")


def is_hub_id(model: str | None) -> bool:
    """Return whether a model's name is OWNER/NAME, and not a path or a nickname."""
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", model or ""))
