---
- name: Plan
  ansible.builtin.import_tasks: tasks/plan.yml

- name: Provision
  ansible.builtin.import_tasks: tasks/provision.yml
