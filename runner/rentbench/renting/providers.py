"""The providers that rentbench rents from, and where their keys are."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import read_text


@dataclass(frozen=True)
class Provider:
    name: str  # as SkyPilot spells it
    key: str  # a file in the home folder, or "" where the provider's SDK finds the user's credentials
    key_advice: str
    ends_with: Literal["shutdown", "account key", "token", "own key"]  # how a machine ends itself
    key_file: str = ""  # the only form of the file that SkyPilot reads, where it holds a single key
    settings: Sequence[str] = ()  # further files that the bridge reads
    variables: str = ""  # the start of the names of the user's variables that its SDK needs
    # Our type for an instance or an accelerator, where the list's own name would mean another product.
    products: Mapping[str, str] = field(default_factory=dict)
    cores_per_gpu: int = 0  # where a GPU comes with a choice of hosts: the fewest that can keep it busy
    joins_machines: bool = True  # those in one region share a private network, free of charge
    rents_containers: bool = False  # and places them itself, in any region
    regions: Sequence[str] = ()  # the only ones that the user allows

    @property
    def has_key(self) -> bool:
        return bool(self.key) and (Path.home() / self.key).is_file()

    @property
    def login(self) -> str:
        return "root" if self.rents_containers else "ubuntu"

    @property
    def environment(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if self.variables and name.startswith(self.variables)}

    def key_in(self, text: str) -> str:
        """Return the key in the text of its file: that of the default profile, however it is spaced and quoted."""
        profile = re.search(r"^\s*\[default\](.*?)(?=^\s*\[|\Z)", text, re.MULTILINE | re.DOTALL)
        keys = set(re.findall(r"""(?im)^\s*api_?key\s*[=:]\s*["']?([\w.+/=-]+)""", profile[1] if profile else text))
        keys = keys or set(re.findall(r"\A\s*([\w.+/-]{16,})\s*\Z", text))
        if len(keys) != 1:
            raise InputError(f"~/{self.key} has {'several keys' if keys else 'no key'}. Please {self.key_advice}.")
        return str(keys.pop())


_PROVIDERS = (
    Provider(
        "aws",
        "",
        "log in as you would for the aws command, and set AWS_PROFILE if you use one",
        "shutdown",
        variables="AWS_",
        products={"A100": "a10040gb"},
        cores_per_gpu=8,
        joins_machines=False,  # traffic between zones is charged, and a separate prefill sends terabytes
    ),
    Provider(
        "lambda",
        ".lambda_cloud/lambda_keys",
        "put the line `api_key = YOUR_KEY` in ~/.lambda_cloud/lambda_keys",
        "account key",
        key_file="api_key = {}\n",
        products={"gpu_1x_h100_pcie": "h100pcie", "A100": "a10040gb"}
        | {f"gpu_{count}x_a100": "a10040gbpcie" for count in (1, 2, 4)},
    ),
    Provider(
        "nebius",
        ".nebius/credentials.json",  # and not an access token, which could expire before the release
        "save a service account's key as ~/.nebius/credentials.json, and your tenant's id in"
        " ~/.nebius/NEBIUS_TENANT_ID.txt",
        "token",
        settings=[f".nebius/NEBIUS_{name}.txt" for name in ("TENANT_ID", "PROJECT_ID", "DOMAIN")],
        products={"RTX6000": "pro6000"},
    ),
    Provider(
        "runpod",
        ".runpod/config.toml",
        'put the lines `[default]` and `api_key = "YOUR_KEY"` in ~/.runpod/config.toml',
        "own key",
        key_file='[default]\napi_key = "{}"\n',
        products={"H100": "h100pcie", "A100-80GB": "a10080gbpcie"},
        joins_machines=False,
        rents_containers=True,
    ),
)
PROVIDERS = {provider.name: provider for provider in _PROVIDERS}
_BY_HAND = "Rent the machine yourself, and give it with -i."


def named(flag: str | None) -> list[Provider]:
    """Return the provider of --provider NAME or NAME/REGION,REGION, or else all of them."""
    if flag is None:
        return list(PROVIDERS.values())
    name, _, places = flag.strip().lower().partition("/")
    if name.startswith("vast"):
        raise InputError(
            "rentbench does not rent from Vast. SkyPilot's search there loses its filter, so it can take a machine"
            f" with any GPU at any price. {_BY_HAND}"
        )
    if name not in PROVIDERS:
        raise InputError(f"rentbench rents from {', '.join(PROVIDERS)}, and not from {flag!r}. {_BY_HAND}")
    regions = places.replace(",", " ").split()
    if regions and PROVIDERS[name].rents_containers:
        raise InputError(f"--provider {flag}: {name} chooses the region itself. Give --provider {name}.")
    return [replace(PROVIDERS[name], regions=regions)]


def to_rent_from(flag: str | None, *, needs_key: bool) -> list[Provider]:
    """Return the providers whose keys are found. A plan needs none, but keeps to those that a run would use.

    AWS is used only when it is named, since many people have credentials for it that are not meant for this.
    """
    providers = named(flag)
    if flag and not providers[0].key:
        return providers
    providers = [provider for provider in providers if provider.key]
    usable = [provider for provider in providers if provider.has_key]
    for provider in usable if needs_key else ():
        if provider.key_file:
            provider.key_in(read_text(Path.home() / provider.key))  # a file without one is refused before any rent
    if usable or not needs_key:
        return usable or providers
    advice = [f"  For {provider.name}, {provider.key_advice}." for provider in providers]
    advice += [] if flag else ["  For AWS, add --provider aws."]
    raise InputError("\n".join(["No provider's key was found, so nothing is rented.", *advice]))
