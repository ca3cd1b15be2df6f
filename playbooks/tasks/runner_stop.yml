---
- name: Reach the host, if the sweep failed before it did
  ansible.builtin.import_tasks: tasks/reach.yml
  when: rentbench_contact is not defined

- name: Stop
  ansible.builtin.import_tasks: tasks/stop.yml

- name: Wait for no further step
  ansible.builtin.meta: end_host
