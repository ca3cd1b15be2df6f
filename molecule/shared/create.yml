---
- name: Rent the host
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Say that it is wanted
      ansible.builtin.copy:
        dest: "{{ molecule_ephemeral_directory }}/wanted"
        content: ""
        mode: "0600"

    - name: Start it
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, support.scenario, "{{ molecule_ephemeral_directory }}", "{{ rented | to_json }}"]
        chdir: "{{ playbook_dir }}/../../tests"
      environment:
        PYTHONPATH: "{{ playbook_dir }}/../.."
      changed_when: true
      async: 4000
      poll: 0
      register: keeper

    # The first start on a machine builds the image, which takes minutes.
    - name: Wait until it is up, or has failed to start
      ansible.builtin.async_status:
        jid: "{{ keeper.ansible_job_id }}"
      register: job
      until: job.finished or (molecule_ephemeral_directory ~ '/inventory/host.json') is file
      retries: 600
      delay: 1
