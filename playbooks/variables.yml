---
# The runner uses this to read an inventory exactly as the other playbooks do. It contacts no host.
- name: Read each host's rentbench_* variables
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the variables
      rentbench.gpu.variables:
