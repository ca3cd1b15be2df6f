---
- name: Provision each host, serve and measure each model of its study, then stop
  ansible.builtin.import_playbook: playbooks/site.yml
