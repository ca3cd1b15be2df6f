---
- name: Provision
  ansible.builtin.import_playbook: rentbench.gpu.provision

- name: Serve
  ansible.builtin.import_playbook: rentbench.gpu.serve
