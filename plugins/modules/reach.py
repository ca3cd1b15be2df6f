"""Documentation of the action plugin of the same name."""

DOCUMENTATION = r"""
module: reach
short_description: Make the first contact with a host
description:
  - Needs only a shell there. A wrong address fails here at once. Register the result as C(rentbench_contact), and the
    playbooks' later steps wait for a lost connection for C(rentbench_reconnect_timeout_s).
"""

EXAMPLES = r"""
- name: Reach the host
  rentbench.gpu.reach:
  register: rentbench_contact
"""

RETURN = r"""
ssh_retries:
  description: The value of C(ansible_ssh_retries) that outlasts the timeout.
  returned: success
  type: int
holds_results:
  description: Whether the results folder of C(rentbench_plan) is on this host, or Ansible runs in a container there.
  returned: success
  type: bool
"""
