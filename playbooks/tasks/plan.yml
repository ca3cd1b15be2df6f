---
- name: Plan the sweep
  rentbench.gpu.plan:
  register: rentbench_plan
