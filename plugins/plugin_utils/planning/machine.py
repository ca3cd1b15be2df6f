"""A host as its inventory describes it, and as the probe then finds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from ipaddress import IPv4Address
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ..capacity.gpus import Gpus
from ..config import catalogue, documents
from ..config.offers import offer_id, offer_name
from ..config.settings import GpuCount, Settings, WrittenNumber, merge
from ..config.study import Price, Study
from ..config.variable_names import OTHERS, PREFIX
from ..errors import InputError
from ..hardware.placement import place
from ..protocol.probe import Probe
from ..protocol.reconnecting import RECONNECT_TIMEOUT_S
from ..records import keys

PLACEHOLDER = "REPLACE_ME"
IDLE_TIMEOUT_S = 1800
DEFAULT_PORT = 18000  # as in the roles
_RUNPOD_PROXY = "ssh.runpod.io"


def _ipv4(text: str) -> str:
    return text and str(IPv4Address(text))


class HostVariables(Settings):
    """The rentbench_* variables, less the prefix. docs/hosts.md describes each."""

    gpu: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    gpu_count: GpuCount | None = None
    offer: Annotated[str, Field(coerce_numbers_to_str=True, max_length=60), AfterValidator(offer_name)] = ""
    price: Price | None = None
    study: str = ""
    only: str | list[str] = []
    results: str = ""
    on_finish: str = ""
    on_finish_saves_results: bool = False
    on_idle: str = ""
    on_idle_saves_results: bool = False
    idle_timeout_s: Annotated[int, Field(ge=1)] = IDLE_TIMEOUT_S
    job_number: Annotated[int, Field(ge=1)] = 1
    team_address: Annotated[str, AfterValidator(_ipv4)] = ""
    allow_unprotected_network: bool = False
    min_link_gbit_s: WrittenNumber = 0.5
    # The roles read these themselves.
    prefix: str = ""
    models_dir: str = ""
    port: Annotated[int, Field(ge=1024, le=64000)] | None = None
    doctor_ignore: list[str] = []
    reconnect_timeout_s: Annotated[int, Field(le=10**7)] = RECONNECT_TIMEOUT_S
    all_reduce_timeout_s: int | None = None

    @property
    def home_prefix(self) -> str:
        """The prefix, as a command that starts in the login's home folder finds it."""
        return (self.prefix or "~/.rentbench").removeprefix("~/")


@dataclass(frozen=True)
class Machine:
    host: str
    gpu: str  # the name that its runs are stored under
    variables: HostVariables = field(default_factory=HostVariables)
    count: int | None = None  # None until the probe has counted an unlisted type
    memory_mib: int | None = None
    gpu_name: str | None = None  # exact, from the probe
    nvlink: bool = False
    shm_mib: int | None = None  # from the probe
    uuids: tuple[str, ...] = ()  # of the GPUs that the probe found, all of which are paid for
    stated: dict[str, Any] = field(default_factory=dict)  # what the study's gpu_types says of its type
    offer: str = ""  # the name of its provider or contract

    @cached_property
    def type(self) -> catalogue.GpuType:
        """A family's group can hold any of its products. Once the probe has found which, that one's figures count."""
        found = self.gpu_name if self.gpu_name and self.gpu in catalogue.lineage(self.gpu_name) else self.gpu
        return replace(catalogue.gpu_type(found), **self.stated)

    @property
    def gpus(self) -> Gpus:
        return Gpus(self.gpu, self.type, self.memory_mib, self.nvlink)

    @property
    def identity(self) -> str:
        return keys.machine(self.host, self.uuids)

    def is_like(self, other: "Machine") -> bool:
        """Return whether either could take the other's place in a team."""
        if (self.gpu, self.offer) != (other.gpu, other.offer):
            return False
        mine, theirs = self.variables, other.variables
        return mine.gpu_count == theirs.gpu_count and merge([mine]) == merge([theirs])

    def _offers_price(self, study: Study) -> float | None:
        """Return the price of the host's own offer. Flags arrive as variables, over the inventory's."""
        return self.variables.price or study.prices.get(offer_id(self.gpu, self.offer))

    def price(self, study: Study) -> float | None:
        """Return the dollars per GPU-hour. An offer that has no price of its own takes its type's."""
        return self._offers_price(study) or study.price_of(self.gpu)

    def priced_as(self, study: Study) -> str:
        """Return the offer whose price it has."""
        return offer_id(self.gpu, self.offer) if self._offers_price(study) else self.gpu

    def described_by(self, study: Study) -> "Machine":
        entry = study.gpu_types.get(self.gpu)
        if entry is None:
            return self
        machine = replace(self, stated=entry.model_dump(exclude_unset=True, exclude_none=True))
        listed = machine.type
        count = self.variables.gpu_count or listed.count
        return replace(machine, count=count, memory_mib=listed.memory_mib, nvlink=listed.nvlink)

    def probed(self, probe: Probe) -> "Machine":
        if self.type.device == "cpu" or not probe["gpus"]:
            return self
        gpus = probe["gpus"]
        return replace(
            self,
            count=self.count or len(gpus),
            memory_mib=min(gpu["memory_mib"] or 0 for gpu in gpus) or self.memory_mib,
            uuids=tuple(gpu["uuid"] or "" for gpu in gpus),
            shm_mib=probe["shm_mib"],
            gpu_name=gpus[0]["name"],
            nvlink=place(probe, len(gpus), len(gpus))[0].link == "nvlink",
        )


def require_address(host: str, variables: Mapping[str, Any]) -> None:
    if str(variables.get("ansible_host", host) or PLACEHOLDER) == PLACEHOLDER:
        raise InputError(
            f"Host {host} has no address yet. In its inventory, set ansible_host to the machine's address"
            " and ansible_user to your login there."
        )
    if str(variables.get("ansible_host", host)).lower().endswith(_RUNPOD_PROXY):
        raise InputError(
            f"Host {host} is at RunPod's SSH proxy, which runs no commands and copies no files. Set ansible_host and"
            ' ansible_port from "SSH over exposed TCP" in the pod\'s Connect tab, and ansible_user to root.'
        )


def own_variables(host: str, variables: Mapping[str, Any]) -> HostVariables:
    """Check and return the rentbench_* variables among a host's."""
    named = (name for name in variables if name.startswith(PREFIX) and name != OTHERS)
    given = {name.removeprefix(PREFIX): variables[name] for name in named}
    return documents.check(given, HostVariables, f"Host {host}, variables {PREFIX}*")


def from_inventory(host: str, variables: Mapping[str, Any]) -> Machine:
    ours = own_variables(host, variables)
    gpu = catalogue.gpu_id(ours.gpu) if ours.gpu else _gpu_of(host, variables.get("group_names", []))
    listed = catalogue.gpu_type(gpu)
    machine = Machine(host, gpu, ours, ours.gpu_count or listed.count, listed.memory_mib, nvlink=listed.nvlink)
    return replace(machine, offer=ours.offer)


def _gpu_of(host: str, groups: Sequence[str]) -> str:
    named = {catalogue.gpu_id(group) for group in groups if group != "ungrouped"}
    candidates = named & catalogue.gpu_types().keys() or named
    candidates -= {family for gpu in candidates for family in catalogue.lineage(gpu)[1:]}
    if len(candidates) != 1:
        found = f"is in the groups {', '.join(sorted(candidates))}" if candidates else "is in no group"
        raise InputError(f"Host {host} {found}. Put it in one group named for its GPU type, or set {PREFIX}gpu.")
    return candidates.pop()


def misspelt_gpus(study: Study, in_use: set[str]) -> list[str]:
    """Warn of each GPU type in a study that nothing else knows, since its settings and price would go unused."""
    known = in_use | catalogue.gpu_types().keys()
    undescribed = in_use - catalogue.gpu_types().keys() - study.gpu_types.keys()
    # An entry for a GPU of another inventory is no mistake, unless a host here lacks one.
    unknown = (study.gpus_named() - study.gpu_types.keys()) | (study.gpu_types.keys() if undescribed else set())
    return [
        f"The study names the GPU type {gpu}, which is in neither the inventory nor the catalogue."
        + "".join(f" Did you mean {near}?" for near in get_close_matches(gpu, known, n=1))
        for gpu in sorted(unknown - known)
    ]


def unmatched_products(study: Study, in_use: set[str]) -> list[str]:
    """Warn where a study names only a product and the inventory only its family, or a price is the family's."""
    named, lines = study.gpus_named(), []
    for gpu in sorted(named - in_use):
        family = catalogue.gpu_type(gpu).family
        if family in in_use - named:
            lines.append(
                f"What the study says of {gpu} does not apply to the group {family}. If its hosts have that product,"
                " rename it."
            )
    for gpu in sorted(in_use - study.prices.keys()):
        family = catalogue.gpu_type(gpu).family
        if family in study.prices.keys() - in_use:
            lines.append(
                f"The study's price for {family} does not apply to {gpu}, which is another product. Give it its own."
            )
    return lines
