"""The only code that imports SkyPilot. It runs as a script in SkyPilot's environment, once for each request.

It calls what SkyPilot's local server would call, so that no server is started. One would outlive a killed runner, and
would rent machines for anybody who can reach its port.
"""

import contextlib
import json
import os
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

import psutil

Request = dict[str, Any]
RETRY_S = 3
SETTLE_S = 10  # for a launch that the provider had accepted, and did not list yet
NO_PROJECT = "No project found for region"  # at Nebius, where the account then cannot have a machine


def launch(request: Request) -> dict[str, Any]:
    import filelock
    import sky
    from sky import check, exceptions, execution
    from sky.backends import backend_utils
    from sky.clouds import CloudCapability

    with filelock.FileLock("check.lock"):
        if not any(check.check_capability(CloudCapability.COMPUTE, clouds=[request["provider"]]).values()):
            return {"problem": "key", "said": ""}
    try:
        _, handle = execution.launch(sky.Task.from_yaml_config(request["task"]), cluster_name=request["name"])
    except exceptions.ResourcesUnavailableError as error:
        print(error)
        return {"problem": "unavailable", "said": ""}
    login = backend_utils.ssh_credential_from_yaml(handle.cluster_yaml, ssh_user=handle.ssh_user)
    return {
        "address": handle.cached_external_ips[0],
        "port": handle.cached_external_ssh_ports[0],
        "user": login["ssh_user"],
        "region": handle.launched_resources.region,
        "key": str(Path(login["ssh_private_key"]).expanduser()),
    }


def release(request: Request) -> dict[str, Any]:
    """End the machine until its provider no longer lists it.

    `sky down` would not do: it knows only the machines in its database, and it first logs in to a host that may hang.
    """
    from sky import global_user_state, provision
    from sky.utils import common_utils

    provider, name, started = request["provider"], request["name"], time.monotonic()
    on_cloud = common_utils.make_cluster_name_on_cloud(name, None)
    places = [{"region": region} for region in request["regions"]]
    with contextlib.suppress(Exception):  # its settings are not stored yet, or no longer, or the database is damaged
        if handle := global_user_state.get_handle_from_cluster_name(name):
            places = [global_user_state.get_cluster_yaml_dict(handle.cluster_yaml)["provider"]]

    def end_in(place: dict[str, Any]) -> str:
        """End the machine in one region. Return why it may still be there, or "" if it is gone."""
        said = "it still lists the machine"
        try:
            if not provision.query_instances(provider, name, on_cloud, place):
                return ""
        except Exception as error:  # noqa: BLE001 - each provider's client raises its own
            if str(error).startswith(NO_PROJECT):
                return ""
            said = str(error) or repr(error)
        try:
            provision.terminate_instances(provider, on_cloud, place)
        except Exception as error:  # noqa: BLE001
            said = str(error) or repr(error)
        return said

    settled_at = started + SETTLE_S if request["was_launching"] else started
    while True:
        is_settled = time.monotonic() >= settled_at
        doubts = [said for place in places if (said := end_in(place))]
        if is_settled and not doubts:
            with contextlib.suppress(Exception):
                global_user_state.remove_cluster(name, terminate=True)
            return {}
        if doubts and time.monotonic() > started + request["patience_s"]:
            return {"problem": "unconfirmed", "said": doubts[0]}
        time.sleep(RETRY_S)


def _release_once_orphaned(pipe: int, request: Request) -> None:
    """Release the machine when the runner dies, which closes the pipe. One that is half set up cannot end itself."""
    os.read(pipe, 1)
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    os.execv(sys.executable, [sys.executable, "-I", __file__, "release", json.dumps(request)])


def main() -> None:
    action, request = sys.argv[1], json.loads(sys.argv[2])
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if action == "launch":
        threading.Thread(target=_release_once_orphaned, args=(pipe, request), daemon=True).start()
    try:
        reply = {"launch": launch, "release": release}[action](request)
    except Exception as error:  # noqa: BLE001 - the runner reports it
        traceback.print_exc()
        reply = {"problem": "error", "said": str(error) or repr(error)}
    Path(request["reply"]).write_text(json.dumps(reply))


if __name__ == "__main__":
    main()
