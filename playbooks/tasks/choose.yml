---
- name: Plan the sweep
  ansible.builtin.import_tasks: plan.yml

- name: Reach the host
  ansible.builtin.import_tasks: reach.yml

- name: Probe the host
  ansible.builtin.import_role:
    name: rentbench.gpu.probe

- name: Claim the host
  rentbench.gpu.agent:
    command: claim
    collect: true

- name: Choose the job
  rentbench.gpu.plan:
    step: assign
  register: rentbench_assigned
  no_log: true # a job can hold secrets

- name: Hand it to the roles
  ansible.builtin.set_fact:
    rentbench_job: "{{ rentbench_assigned.job }}"
  no_log: true
