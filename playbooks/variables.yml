---
# For the runner, which thus sees an inventory exactly as the playbooks do. Contacts no host.
- name: Read each host's rentbench_* variables
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the variables
      rentbench.gpu.plan:
        step: variables
