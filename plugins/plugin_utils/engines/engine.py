"""The interface of an engine: how a plan becomes its command line, and what the planner may expect of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from ..capacity.layout import Layout
from ..capacity.options import EngineOptions
from ..config import server_flags
from ..config.flags import Flags, scan, words
from ..config.server_flags import FlagTable
from ..protocol.serving import EngineProfile
from ..protocol.team import Team

if TYPE_CHECKING:  # `make test-gpu` places replicas without pydantic
    from ..config.model_shape import ModelShape
    from ..config.settings import Settings
    from ..records.record import Record
    from ..records.tried import Setting


@dataclass(frozen=True)
class Names:
    """What an engine calls the settings that messages tell a user to change."""

    context: str
    batch_limit: str
    memory_share: str
    overrides: str = ""  # the flag that changes keys of the model's config
    token_shards: str = ""  # the flag for decode context parallelism
    long_context: str = ""  # the variable that allows a context beyond the model's
    busy_api_server: str = "Give the server more processes for its API, if it has such a setting."  # a remedy


@dataclass(frozen=True)
class Start:
    """One replica, as its engine needs to know it."""

    model: str  # the name to serve
    path: str  # of the model's folder
    port: int
    layout: Layout
    args: Sequence[str]  # from `Engine.arguments`, and from the roles
    device: str
    host: str = "127.0.0.1"
    index: int = 0  # among the replicas of its host
    # A deployment leaves the rest empty, and so gets none of the settings that only a measurement needs.
    internal_ports: range = range(0)  # that only this replica may use
    cache: str = ""  # a folder of its own, for what it compiles
    prefix: str = ""  # rentbench's folder on the host
    team: Team | None = None
    handover: Literal["none", "prefill", "decode"] = "none"  # its part in a separate prefill


@dataclass(frozen=True)
class Command:
    argv: list[str]  # the first word is looked up among the environment's programs, or in the image
    env: dict[str, str] = field(default_factory=dict)
    shared_memory_bytes: int = 0  # that its KV cache takes of /dev/shm


@dataclass(frozen=True)
class Platform:
    """What an engine's defaults depend on, besides its flags."""

    version: str  # the engine's
    device: str
    gpu_name: str
    memory_mib: int
    layout: Layout
    env: Mapping[str, str]
    kv_dtype: str = ""  # that the checkpoint asks for
    shape: ModelShape | None = None
    hands_over: bool = False  # KV caches, on either side of a separate prefill


class Engine(ABC):
    name: str  # as a study names it, and as its folder is called
    profile: EngineProfile
    names: Names
    is_installed = False  # rentbench has a role that installs it
    has_limits = True  # the planner can tell its batch limit and the size of its KV cache
    tokenizes = True  # it has the /tokenize and /detokenize by which the client makes prompts of an exact length
    keeps_connections = True  # idle ones, for longer than NGINX does. If not, a reused one can close under a request.
    begins_mid_stream = False  # it takes requests in their order, and gives each running one a token a step
    mistral_only: tuple[str, ...] = ()  # parts of the names of models that it loads in no other format than Mistral's

    @property
    def flags(self) -> FlagTable:
        return server_flags.tables()[self.name]

    @property
    def title(self) -> str:
        return self.flags.title

    def label(self, settings: Mapping[str, str]) -> str:
        """Return what a report calls it, given a record's settings."""
        return self.title

    def image(self, version: str) -> str:
        """Return its makers' image of a version, or nothing if there is none."""
        return ""

    def cpu_image(self, version: str) -> str:
        """Return the same for a machine without a GPU."""
        return ""

    @abstractmethod
    def to_flags(self, chosen: EngineOptions, stated: Flags) -> Flags:
        """Return rentbench's choices as flags, under a study's own."""

    @abstractmethod
    def from_flags(self, given: Flags) -> EngineOptions:
        """Return what these flags ask for."""

    @abstractmethod
    def with_defaults(self, options: EngineOptions, platform: Platform) -> EngineOptions:
        """Return what the engine settles on where its flags are silent, with a batch limit and the tokens in a step."""

    @abstractmethod
    def command(self, start: Start) -> Command:
        """Return how to start one replica. Its GPUs, and the study's own environment, are added afterwards."""

    @abstractmethod
    def refusal(self, settings: Settings, layout: Layout, device: str) -> str | None:
        """Return why it cannot serve these settings, with the remedy."""

    def arguments(self, settings: Settings, args: Flags) -> list[str]:
        """Return the words for `Start.args`. `args` are from `to_flags`."""
        return words(args)

    def loads_checkpoint(self, settings: Settings) -> bool:
        """Return whether it loads the weights in the model's folder, and not a copy of its own."""
        return True

    def recorded_arguments(self, record: Record, start: Start) -> list[str]:
        """Return the `Start.args` of a run: its command without what `command` adds for a replica of that layout."""
        added = [flag.spelling for flag in scan(self.command(replace(start, args=[])).argv)]
        arguments = []
        for flag in scan(record.provenance.server_command or ()):
            if flag.spelling in added:
                added.remove(flag.spelling)  # only once, since a study may repeat it with another value
            else:
                arguments += flag.words
        return arguments

    def format_flags(self, given: Flags, *, mistral_unused: bool) -> list[str]:
        """Return the flags by which it takes the measured format from the Hub. A measured folder has only that one."""
        return []

    def layout_flaw(self, settings: Settings, layout: Layout, shape: ModelShape | None) -> str | None:
        """Return why it cannot have a layout that the model allows, with the remedy. A search leaves those out."""
        return None

    def flags_for(self, setting: Setting, platform: Platform) -> Flags:
        """Return the flags of a setting that --tune may try, or none where the engine cannot take it."""
        return {}

    def decides(self, setting: Setting, given: Flags) -> bool:
        """Return whether a study's flags already say something of such a setting."""
        return False

    def warnings(self, layout: Layout, device: str) -> Iterator[str]:
        yield from ()

    def logs_prompts(self, given: Flags, env: Mapping[str, str]) -> str | None:
        """Return the setting with which it would log requests or their answers, if there is one."""
        return None

    def measures_memory(self, version: str, device: str) -> bool:
        """Return whether it should be left to choose its own share of the GPUs' memory, where the layout is open."""
        return True
