---
- name: Stop what rentbench started
  hosts: all
  gather_facts: false
  strategy: host_pinned
  tasks:
    - name: Check that the inventory is filled in
      rentbench.gpu.plan:
        step: address

    - name: Stop
      ansible.builtin.import_tasks: tasks/stop.yml
