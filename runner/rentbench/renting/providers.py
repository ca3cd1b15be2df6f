"""The providers that rentbench rents from, and where their keys are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..plugins.plugin_utils.errors import InputError


@dataclass(frozen=True)
class Provider:
    name: str  # as SkyPilot spells it
    key: str  # a file in the home folder
    key_advice: str
    settings: Sequence[str] = ()  # further files that SkyPilot reads
    # Our type for an instance or an accelerator, where the list's own name would mean another product.
    products: Mapping[str, str] = field(default_factory=dict)
    lists_by_region: bool = False  # and not all of an account's machines at once
    joins_machines: bool = True  # those in one region share a private network

    @property
    def has_key(self) -> bool:
        return (Path.home() / self.key).is_file()


_PROVIDERS = (
    Provider(
        "lambda",
        ".lambda_cloud/lambda_keys",
        "put the line `api_key = YOUR_KEY` in ~/.lambda_cloud/lambda_keys",
        products={"gpu_1x_h100_pcie": "h100pcie", "A100": "a10040gb"}
        | {f"gpu_{count}x_a100": "a10040gbpcie" for count in (1, 2, 4)},
    ),
    Provider(
        "nebius",
        ".nebius/credentials.json",  # and not an access token, which could expire before the machine has ended itself
        "save a service account's key as ~/.nebius/credentials.json, and your tenant's id in"
        " ~/.nebius/NEBIUS_TENANT_ID.txt",
        settings=[".nebius/NEBIUS_TENANT_ID.txt", ".nebius/NEBIUS_DOMAIN.txt"],
        products={"RTX6000": "pro6000"},
        lists_by_region=True,
    ),
    Provider(
        "runpod",
        ".runpod/config.toml",
        'put the lines `[default]` and `api_key = "YOUR_KEY"` in ~/.runpod/config.toml',
        products={"H100": "h100pcie", "A100-80GB": "a10080gbpcie"},
        joins_machines=False,
    ),
)
PROVIDERS = {provider.name: provider for provider in _PROVIDERS}
_BY_HAND = "Rent the machine yourself, and give it with -i."


def named(name: str | None) -> list[Provider]:
    """Return the provider that --provider names, or else all of them."""
    if name is None:
        return list(PROVIDERS.values())
    wanted = name.strip().lower()
    if wanted.startswith("vast"):
        raise InputError(
            "rentbench does not rent from Vast. SkyPilot's search there loses its filter, so it can take a machine"
            f" with any GPU at any price. {_BY_HAND}"
        )
    if wanted not in PROVIDERS:
        raise InputError(f"rentbench rents from {', '.join(PROVIDERS)}, and not from {name!r}. {_BY_HAND}")
    return [PROVIDERS[wanted]]


def with_keys(providers: Sequence[Provider]) -> list[Provider]:
    if usable := [provider for provider in providers if provider.has_key]:
        return usable
    advice = (f"  For {provider.name}, {provider.key_advice}." for provider in providers)
    raise InputError("\n".join(["No provider's key was found, so nothing is rented.", *advice]))
