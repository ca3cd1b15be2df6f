"""Documentation of the action plugin of the same name."""

DOCUMENTATION = r"""
module: variables
short_description: Give a host's variables, and how it is connected to
description:
  - For the runner. It runs on the controller and contacts no host.
"""

EXAMPLES = r"""
- name: Read the variables
  rentbench.gpu.variables:
"""
