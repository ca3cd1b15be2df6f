"""Nebius, through SkyPilot's provisioner."""

from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sky.adaptors import nebius
from sky.catalog.data_fetchers import fetch_nebius
from sky.provision.nebius import config, constants, instance, utils
from sky.utils.resources_utils import DiskTier, NetworkTier

from . import nebius_identity
from .cloud import one_at_a_time, provision_config
from .messages import Machine, Request

IMAGE_FAMILY = "ubuntu24.04-cuda13.0"
PROJECTS = "~/.nebius/NEBIUS_PROJECT_ID.txt"
TIDY_WAIT_S = 30  # for another launch, which needs those things anyway
SHARED = "rentbench"  # the security group and the InfiniBand clusters. The last machine's release deletes them.
_STATES: dict[str, Any] = {"CREATING": "starting", "UPDATING": "starting", "STARTING": "starting", "RUNNING": "up"}


class Account:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._platform, _, self._preset = request.instance.partition("_")
        self._projects: dict[str, list[str]] = {}  # by region
        self._used = Path(request.folder, "nebius-projects")  # the user may choose others before the release
        utils.get_project_by_region = lambda region: self._projects[region][0]

    def connect(self) -> None:
        chosen = self._used if self._used.exists() else Path(PROJECTS).expanduser()
        for project in _projects(chosen.read_text().replace(",", " ").split() if chosen.exists() else []):
            self._projects.setdefault(project.status.region, []).append(project.metadata.id)

    def obstacle(self, region: str) -> str:
        return "" if region in self._projects else "you have no project there"

    def price(self, region: str) -> float:
        billing = nebius.billing()
        question = fetch_nebius._make_estimate_batch_request(
            self._projects[region][0],
            self._platform,
            self._preset,
            preemptible=False,
            offer_types=[billing.OfferType.OFFER_TYPE_CONTRACT_PRICE],
        )
        estimate = nebius.sync_call(billing.CalculatorServiceClient(nebius.sdk()).estimate_batch(question))
        return float(fetch_nebius._get_hourly_total_cost(estimate))

    def create(self, region: str) -> None:
        compute, group = nebius.compute(), {"security_group": {"GroupName": SHARED}}
        with self._used.open("a") as used:
            print(self._projects[region][0], file=used)
        with one_at_a_time("project"):
            account = nebius_identity.timer_account(self._projects[region][0])
            prepared = config.bootstrap_instances(region, self._request.name, provision_config(group, {}))
            with (
                patch.object(compute, "InstanceSpec", partial(compute.InstanceSpec, service_account_id=account)),
                patch.object(utils, "get_or_create_gpu_cluster", partial(_join, utils.get_or_create_gpu_cluster)),
            ):
                utils.launch(
                    self._request.name,
                    "head",
                    self._platform,
                    self._preset,
                    region,
                    IMAGE_FAMILY,
                    self._request.disk_gb,
                    self._request.first_boot,
                    associate_public_ip_address=True,
                    filesystems=[],
                    disk_tier=DiskTier.HIGH,
                    network_tier=NetworkTier.BEST if self._request.in_team else None,
                    security_group_ids=prepared.node_config["SecurityGroupIds"],
                )

    def machines(self, region: str) -> list[Machine]:
        return [
            Machine(_STATES.get(one["status"], "dead"), one["status"], one.get("external_ip", ""))
            for one in self._instances(region).values()
        ]

    def delete(self, region: str) -> None:
        for instance_id, one in self._instances(region).items():
            if one["status"] != "DELETING":
                utils.remove(instance_id)

    def tidy(self, region: str) -> None:
        for project in self._projects.get(region, ()):
            with one_at_a_time("project", TIDY_WAIT_S):
                group = utils.get_security_group_by_name(project, SHARED)
                if not group or any(
                    group in one["security_group_ids"] for one in utils.list_instances(project).values()
                ):
                    continue
                utils.delete_security_group(group)
                for (_, place), fabrics in constants.INFINIBAND_FABRIC_MAPPING.items():
                    if place == region:
                        utils.delete_cluster(f"{SHARED}-{fabrics[0]}", region, project)

    def _instances(self, region: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for project in self._projects.get(region, ()):
            found |= instance._filter_instances(region, self._request.name, None, project_id=project)
        return found


def _projects(ids: list[str]) -> list[Any]:
    """Return these projects, or else all of the tenant's."""
    iam = nebius.iam()
    service = iam.ProjectServiceClient(nebius.sdk())
    # Without these, the SDK tries a rejected key for 15 minutes.
    quickly = {"auth_timeout": nebius.CREDENTIAL_CHECK_TIMEOUT, "auth_options": nebius.fail_fast_auth_options()}
    if ids:
        return [service.get(iam.GetProjectRequest(id=one), **quickly).wait() for one in ids]
    if not nebius.get_tenant_id():
        raise RuntimeError(f"neither {PROJECTS} nor {nebius.tenant_id_path()} has an id")
    listed = service.list(iam.ListProjectsRequest(parent_id=nebius.get_tenant_id(), page_size=100), **quickly).wait()
    return list(listed.items)


def _join(get_or_create: Any, name: str, project: str, fabric: str) -> Any:
    """Give all machines on a fabric one cluster. SkyPilot names it for the machine, which would be alone in it."""
    return get_or_create(f"{SHARED}-{fabric}", project, fabric)
