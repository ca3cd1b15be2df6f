---
# `rentbench run` keeps this playbook running for each host, since a start of Ansible takes longer than most steps.
# After a failure, or after the last step here, the runner starts it again.
- name: Do the steps that the runner hands over
  hosts: all
  gather_facts: false
  strategy: host_pinned
  tasks:
    - name: Take each step
      ansible.builtin.include_tasks: tasks/runner_step.yml
      loop: "{{ range(10) | list }}"
      loop_control:
        loop_var: __runner_step
