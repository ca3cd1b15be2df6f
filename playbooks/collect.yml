---
# The runner's last step on a rented machine that it does not stop.
- name: Copy back the runs that only the host has
  hosts: all
  gather_facts: false
  tasks:
    - name: Collect the finished runs
      rentbench.gpu.agent:
        command: collect
        collect: true
