---
# The runner knows this task by its name: when it begins, the step before it is done.
- name: Wait for the runner
  ansible.builtin.set_fact:
    __runner_order: "{{ lookup('rentbench.gpu.next_order', __runner_order_file) }}"
  no_log: true # a job can hold secrets

# Paths start at the playbook, whose folder has files of the same names.
- name: Do the step
  ansible.builtin.include_tasks: tasks/runner_{{ __runner_order.step }}.yml
