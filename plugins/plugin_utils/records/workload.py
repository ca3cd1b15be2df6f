"""The traffic that a cell is measured under."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from ..counts import Count

LAYER = "layer"  # as a validation context: these are one layer's settings, which another layer may complete
_OWN_KEYS = {
    "random": (),
    "repeated-prefix": ("prefix_len", "prefixes"),
    "multi-turn": ("prefix_len", "turns", "conversations", "think_time_s"),
    "file": ("path", "time_unit", "block_tokens", "where", "traffic"),
}
DERIVED = ("input_range", "output_range", "traffic")  # fields that rentbench fills in

TimeUnit = Literal["s", "ms", "us", "ns"]
Cell = str | bool | int | float | None
TrafficForm = Literal["lengths", "text", "chat"]


class LengthRange(BaseModel, extra="forbid", frozen=True):
    min: Count = Field(ge=1)
    max: Count = Field(ge=1)


class TrafficFacts(BaseModel, frozen=True):
    """What a workload keeps of a file, in place of its path."""

    content: str  # a hash of the requests
    form: TrafficForm
    requests: int
    left_out: int  # for exceeding the context. For text this is an estimate, and each run has its own count.
    longest: int  # tokens in a request and its answer, at most
    shared: float  # the share of the prompts that repeats the start of another
    block_tokens: int  # that one hash stands for
    estimated: bool  # the mean lengths come from the size of the text

    def __hash__(self) -> int:
        return hash((self.content, self.left_out))

    def __eq__(self, other: object) -> bool:
        """Compare the requests alone.

        The bound on a text's tokens follows the context, which is no reason to rank two servers apart.
        """
        return isinstance(other, TrafficFacts) and (self.content, self.left_out) == (other.content, other.left_out)


class Workload(BaseModel):
    """Runs are ranked against each other only where their workloads are equal."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["random", "repeated-prefix", "multi-turn", "file"] = "random"
    # With a range or a file, these two are the means.
    input_len: Count = Field(1000, ge=0)  # new tokens in each request: the whole prompt, the suffix, or one turn
    output_len: Count = Field(1000, ge=1)
    prefix_len: Count = Field(0, ge=0)  # tokens that requests share
    prefixes: Count = Field(1, ge=1)  # how many different prefixes recur
    turns: Count = Field(1, ge=1)
    conversations: Count | None = Field(None, ge=1)
    think_time_s: float = Field(0, ge=0)
    path: str | None = None
    time_unit: TimeUnit | None = None
    block_tokens: Count | None = Field(None, ge=1)
    where: dict[str, Cell | Annotated[list[Cell], Field(min_length=1)]] | None = None
    input_range: LengthRange | None = None
    output_range: LengthRange | None = None
    traffic: TrafficFacts | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_ranges(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        derived = given.keys() & DERIVED
        if derived and info.context == LAYER:
            raise ValueError(f"{min(derived)} is not a key of a workload. docs/studies.md lists them.")
        for side in ("input", "output"):
            written = given.get(f"{side}_len")
            if isinstance(written, dict):
                lengths = _range_of(written, f"{side}_len")
                given = given | {f"{side}_len": (lengths.min + lengths.max) // 2}
                given |= {f"{side}_range": lengths} if lengths.min < lengths.max else {}
        return given

    @model_serializer(mode="wrap")
    def _as_written(self, fields_of: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Write the workload as a study does.

        A range stands in place of its mean. The keys of a file are left out where unused, as keys hash this.
        """
        fields = {key: value for key, value in fields_of(self).items() if value or key not in _OWN_KEYS["file"]}
        for side in ("input", "output"):
            if lengths := fields.pop(f"{side}_range", None):
                fields[f"{side}_len"] = lengths
        return fields

    @model_validator(mode="after")
    def _keys_suit_the_kind(self, info: ValidationInfo) -> Self:
        if info.context == LAYER:
            return self
        for key in self.model_dump(exclude_defaults=True).keys() - {"kind", "input_len", "output_len"}:
            if key not in _OWN_KEYS[self.kind]:
                kinds = " or ".join(kind for kind, keys in _OWN_KEYS.items() if key in keys)
                raise ValueError(f"{key} has no effect on a {self.kind} workload. Set kind to {kinds}, or remove it.")
        if self.kind == "file" and not self.traffic:
            if not self.path:
                raise ValueError("A file workload needs a path. Add the path of your traffic file.")
            if "input_len" in self.model_fields_set:
                raise ValueError("A file workload takes its input lengths from the file. Remove input_len.")
        elif (self.input_range or self.output_range) and self.kind != "random":
            raise ValueError(f"A {self.kind} workload takes no range of lengths. Give one number for each.")
        needed = "prefix_len" if self.kind == "repeated-prefix" else "input_len"
        if not getattr(self, needed):
            raise ValueError(f"A {self.kind} workload needs a {needed} of 1 or more.")
        return self

    @property
    def prompt_len(self) -> int:
        """Tokens in the first prompt."""
        return self.prefix_len + self.input_len

    @property
    def mean_input(self) -> float:
        """Tokens in a mean request's prompt. Each turn of a conversation sends the earlier ones too."""
        return self.prompt_len + (self.turns - 1) / 2 * (self.input_len + self.output_len)

    @property
    def sequence_len(self) -> int:
        """Tokens in a whole sequence, its output included. Where lengths vary, this is the mean."""
        return self.prefix_len + self.turns * (self.input_len + self.output_len)

    @property
    def mean_context(self) -> float:
        """Tokens in a sequence that is half answered, as those in flight are on average."""
        return self.sequence_len - self.output_len / 2

    @property
    def varies(self) -> bool:
        """Whether its requests differ in length."""
        return self.kind == "file" or bool(self.input_range or self.output_range)

    @property
    def runs_waves_apart(self) -> bool:
        """Whether each wave is a run of its own. vLLM's client opens all of a run's conversations at once."""
        return self.kind == "multi-turn"

    @property
    def input_bounds(self) -> tuple[int, int]:
        return (self.input_range.min, self.input_range.max) if self.input_range else (self.input_len,) * 2

    @property
    def output_bounds(self) -> tuple[int, int]:
        return (self.output_range.min, self.output_range.max) if self.output_range else (self.output_len,) * 2

    @property
    def longest(self) -> int:
        """Tokens in the longest sequence."""
        if self.traffic:
            return self.traffic.longest
        return self.input_bounds[1] + self.output_bounds[1] if self.varies else self.sequence_len

    @property
    def longest_output(self) -> int:
        """No answer has more tokens."""
        return self.traffic.longest if self.traffic else self.output_bounds[1]

    @property
    def has_prompts(self) -> bool:
        """Whether it sends a user's own text, which is private."""
        return self.traffic is not None and self.traffic.form != "lengths"

    @property
    def context(self) -> int:
        """The longest sequence with room for special tokens and a conversation's template, in whole Ki tokens."""
        room = 32 if self.kind != "multi-turn" else 64 * self.turns + self.sequence_len // 10
        return math.ceil((self.longest + room) / 1024) * 1024

    @property
    def shared_tokens(self) -> int:
        return self.prefixes * self.prefix_len

    def history_tokens(self, conversations: int) -> int:
        """Count the tokens that so many open conversations return to, besides the shared ones."""
        return conversations * (self.sequence_len - self.prefix_len) if self.kind == "multi-turn" else 0

    @property
    def label(self) -> str:
        sides = self.input_bounds, self.output_bounds
        lengths = " / ".join(f"{least}–{most}" if least < most else str(least) for least, most in sides)
        if facts := self.traffic:
            about, left_out = "about " if facts.estimated else "", facts.left_out
            beyond = f", without {about}{left_out:,} over the context" if left_out else ""
            return f"file {facts.content[:8]} of {facts.requests:,} requests, mean {about}{lengths}{beyond}"
        if self.kind == "repeated-prefix":
            return f"{self.prefixes} × a prefix of {self.prefix_len}, then {lengths}"
        if self.kind == "multi-turn":
            extras = (
                f", {self.conversations} conversations" if self.conversations else "",
                f", {self.prefix_len} shared" if self.prefix_len else "",
                f", {self.think_time_s:g} s to think" if self.think_time_s else "",
            )
            return f"{self.turns} turns of {lengths}{''.join(extras)}"
        return lengths


def _range_of(written: dict[Any, Any], key: str) -> LengthRange:
    try:
        lengths = LengthRange.model_validate(written)
    except ValidationError:
        lengths = None
    if lengths is None or lengths.min > lengths.max:
        raise ValueError(f"{key} is not a range. Write whole numbers from 1 up, as in {{min: 100, max: 2000}}.")
    return lengths
