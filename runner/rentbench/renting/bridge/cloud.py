"""What the bridge needs of each provider."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, cast

from .messages import Machine


class Cloud(Protocol):
    """One lease's machine at a provider."""

    def connect(self) -> None:
        """Ask the provider something, so that a bad key shows at once."""

    def obstacle(self, region: str) -> str:
        """Return why it is no use asking for the machine there, or ""."""

    def price(self, region: str) -> float | None:
        """Return the dollars an hour that the provider quotes."""

    def create(self, region: str) -> None:
        """Ask for the machine, without waiting for it to come up."""

    def machines(self, region: str) -> list[Machine]:
        """Return those with the lease's name that the provider lists."""

    def delete(self, region: str) -> None:
        """Ask the provider to end them."""

    def tidy(self, region: str) -> None:
        """Delete what was made for them, now that they are gone."""


def one_at_a_time(name: str, timeout_s: float = -1) -> AbstractContextManager[object]:
    """Return a lock that all of this user's bridges to the provider share."""
    import filelock

    return cast(AbstractContextManager[object], filelock.FileLock(Path(f"{name}.lock").absolute(), timeout_s))


def provision_config(provider: Mapping[str, Any], node: Mapping[str, Any]) -> Any:
    """Return SkyPilot's description of one machine."""
    from sky.provision.common import ProvisionConfig

    return ProvisionConfig(
        provider_config=dict(provider),
        authentication_config={},
        docker_config={},
        node_config=dict(node),
        count=1,
        tags={},
        resume_stopped_nodes=False,
        ports_to_open_on_launch=None,
    )
