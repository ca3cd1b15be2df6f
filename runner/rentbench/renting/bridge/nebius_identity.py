"""The service account with which a machine at Nebius deletes itself. It has no key, and rights in one project."""

from collections.abc import Callable
from typing import Any

from sky.adaptors import nebius

NAME = "rentbench-timer"  # of the account, and of the group that holds its role
ROLE = "editor"


def timer_account(project: str) -> str:
    """Return the account's id. Whatever it lacks is made, which only an administrator's key may do."""
    try:
        return _complete(project)
    except nebius.request_error() as error:
        if error.status.code.name != "PERMISSION_DENIED":
            raise
        raise RuntimeError(
            f"your key may not set up the service account {NAME} in {project}, with which a machine ends itself."
            " Have an administrator do that once, as docs/renting.md shows"
        ) from None


def _complete(project: str) -> str:
    iam, sdk, metadata = nebius.iam(), nebius.sdk(), nebius.nebius_common().ResourceMetadata
    named = {"parent_id": project, "name": NAME}
    account = _found_or_made(
        iam.ServiceAccountServiceClient(sdk),
        iam.GetServiceAccountByNameRequest(**named),
        iam.CreateServiceAccountRequest(metadata=metadata(**named), spec=iam.ServiceAccountSpec()),
    )
    group = _found_or_made(
        iam.GroupServiceClient(sdk),
        iam.GetGroupByNameRequest(**named),
        iam.CreateGroupRequest(metadata=metadata(**named), spec=iam.GroupSpec()),
    )
    members, permits = iam.GroupMembershipServiceClient(sdk), iam.AccessPermitServiceClient(sdk)
    listed = nebius.sync_call(members.list_members(iam.ListGroupMembershipsRequest(parent_id=group)))
    if not any(one.spec.member_id == account for one in listed.memberships):
        spec = iam.GroupMembershipSpec(member_id=account)
        _make(members.create, iam.CreateGroupMembershipRequest(metadata=metadata(parent_id=group), spec=spec))
    listed = nebius.sync_call(permits.list(iam.ListAccessPermitRequest(parent_id=group)))
    if not any(one.spec.resource_id == project for one in listed.items):
        spec = iam.AccessPermitSpec(resource_id=project, role=ROLE)
        _make(permits.create, iam.CreateAccessPermitRequest(metadata=metadata(parent_id=group), spec=spec))
    return account


def _found_or_made(service: Any, by_name: Any, creation: Any) -> str:
    try:
        return str(nebius.sync_call(service.get_by_name(by_name)).metadata.id)
    except nebius.request_error() as error:
        if error.status.code.name != "NOT_FOUND":
            raise
    return _make(service.create, creation)


def _make(create: Callable[[Any], Any], creation: Any) -> str:
    operation = nebius.sync_call(create(creation))
    nebius.sync_call(operation.wait())
    return str(operation.resource_id)
