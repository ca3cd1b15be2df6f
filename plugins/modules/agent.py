"""Documentation of the action plugin of the same name."""

DOCUMENTATION = r"""
module: agent
short_description: Give the host's agent a command, and follow it to its end
description:
  - The work runs detached on the host. This prints its progress, and reconnects when the connection drops.
  - Where C(rentbench_plan) is registered, the host's logs come to its results folder with any failure.
options:
  command:
    description: One of the modules in C(plugins/agent/commands).
    type: str
    required: true
  request:
    description: The command's input, as C(plugins/plugin_utils/protocol/messages.py) types it.
    type: dict
    default: {}
  collect:
    description: Copy new run records to the results folder as they appear.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Stop everything that rentbench started
  rentbench.gpu.agent:
    command: stop
"""

RETURN = r"""
collected:
  description: Whether each of the sweep's records on the host is in the results folder, with the same content.
  returned: when the host has answered, even with a failure
  type: bool
in_use:
  description: True when the failure is that another sweep has the host.
  returned: failure
  type: bool
"""
