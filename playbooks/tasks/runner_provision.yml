---
- name: Plan
  ansible.builtin.import_tasks: "{{ playbook_dir }}/tasks/plan.yml"

- name: Provision
  ansible.builtin.import_tasks: "{{ playbook_dir }}/tasks/provision.yml"
