---
- name: Make each host ready to serve
  hosts: all
  gather_facts: false
  strategy: host_pinned
  tasks:
    - name: Plan
      ansible.builtin.import_tasks: tasks/plan.yml

    - name: Provision
      ansible.builtin.import_tasks: tasks/provision.yml
      vars:
        # This playbook leaves the host free for any sweep.
        __claim_state: checked
