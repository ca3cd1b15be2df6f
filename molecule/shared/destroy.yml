---
- name: Give the host back
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Say that it is no longer wanted
      ansible.builtin.file:
        path: "{{ molecule_ephemeral_directory }}/wanted"
        state: absent

    - name: Wait until it is gone
      ansible.builtin.wait_for:
        path: "{{ molecule_ephemeral_directory }}/inventory/host.json"
        state: absent
        timeout: 120
