"""Documentation of the action plugin of the same name."""

DOCUMENTATION = r"""
module: plan
short_description: Plan a host's part in a sweep
description:
  - Runs on the controller and contacts no host. It reads the host's C(rentbench_*) variables, its study and,
    once there is one, the fact C(rentbench_probe).
options:
  step:
    description:
      - V(variables) gives those variables, and V(address) only refuses a host whose address is not filled in.
      - V(describe) gives the GPU type and count, and writes nothing.
      - V(plan) takes the results folder and lists the jobs with runs left. Register it as C(rentbench_plan).
      - V(assign) gives the roles' inputs for one job, or nothing if it is finished or another host has it.
      - V(note) tells the report why the current job failed.
    choices: [variables, address, describe, plan, assign, note]
    default: plan
    type: str
  job:
    description: For V(assign), an item of C(rentbench_plan.jobs). Without it, C(rentbench_job_number) chooses.
    type: list
    elements: int
  failure:
    description: For V(note), the reason.
    type: str
"""

EXAMPLES = r"""
- name: Plan the sweep
  rentbench.gpu.plan:
  register: rentbench_plan
"""
