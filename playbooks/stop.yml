---
- name: Stop what rentbench started
  hosts: all
  gather_facts: false
  strategy: host_pinned
  tasks:
    - name: Check that the inventory is filled in
      rentbench.gpu.plan:
        step: address

    - name: Reach the host once, where it may have ended itself
      ansible.builtin.import_tasks: tasks/reach.yml
      when: rentbench_owner is defined

    - name: Stop
      ansible.builtin.import_tasks: tasks/stop.yml
