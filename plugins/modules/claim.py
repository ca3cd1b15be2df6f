"""Reserve a machine for one sweep, before anything on it is changed."""

DOCUMENTATION = r"""
module: claim
short_description: Reserve the host for a sweep
description:
  - Fails if another sweep has the host. It needs nothing of rentbench's to be installed.
options:
  prefix:
    description: The folder that holds all of rentbench's files on the host.
    type: path
    required: true
  sweep:
    description: The sweep's id. Without one, V(released) ends whichever sweep has the host.
    type: str
  host:
    description: The host's name in the inventory.
    type: str
    required: true
  results:
    description: The sweep's results folder, by which a sweep that is refused can name it.
    type: str
  state:
    description: V(checked) only fails on a host that is in use. V(released) also deletes the sweep's secrets.
    choices: [claimed, checked, released]
    default: claimed
    type: str
  on_idle:
    description:
      - With V(claimed), a shell command that the host runs when its controller has gone.
      - It stays armed after a reboot where the host has systemd, and the login is root or has sudo.
    type: str
    default: ""
  idle_timeout_s:
    description: How long the controller must have been silent. Required with O(on_idle).
    type: float
"""

EXAMPLES = r"""
- name: Claim the host
  rentbench.gpu.claim:
    prefix: "{{ rentbench_probe.prefix }}"
    sweep: "{{ rentbench_plan.sweep }}"
    host: "{{ inventory_hostname }}"
    results: "{{ rentbench_plan.results }}"
"""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import claim, idle, idle_boot


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "prefix": {"type": "path", "required": True},
            "sweep": {},
            "host": {"required": True},
            "results": {},
            "state": {"choices": ["claimed", "checked", "released"], "default": "claimed"},
            "on_idle": {"default": "", "no_log": True},
            "idle_timeout_s": {"type": "float"},
        },
        supports_check_mode=True,
    )
    params, prefix = module.params, Path(module.params["prefix"])
    state = "checked" if module.check_mode else params["state"]
    armed, lasts = state == "claimed" and bool(params["on_idle"]), False
    try:
        if params["sweep"] or state != "released":
            claim.require_free(prefix, params["sweep"], params["host"])
        if state == "claimed":
            claim.take(prefix, params["sweep"], params["host"], params["results"])
            idle.arm(prefix, params["on_idle"], params["idle_timeout_s"])
            lasts = armed and idle_boot.keep_armed(prefix, params["on_idle"], params["idle_timeout_s"])
        elif state == "released":
            claim.release(prefix)
    except claim.InUseError as error:
        module.fail_json(msg=str(error), in_use=True)
    except OSError as error:
        module.fail_json(msg=f"{prefix} cannot be written: {error}. Make room there, or set rentbench_prefix.")
    module.exit_json(changed=False, armed=armed, armed_until_restart=armed and not lasts)


if __name__ == "__main__":
    main()
