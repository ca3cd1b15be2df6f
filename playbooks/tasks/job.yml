---
- name: Take the job, unless it is finished or another host has it
  rentbench.gpu.plan:
    step: assign
    job: "{{ rentbench_step }}"
  register: rentbench_assigned

- name: Do the job, and let a failure cost only itself
  when: rentbench_assigned.job | length > 0
  vars:
    rentbench_job: "{{ rentbench_assigned.job }}"
  block:
    - name: Say which job this is
      ansible.builtin.debug:
        msg: "{{ rentbench_job.label }}"

    - name: Serve
      ansible.builtin.import_tasks: serve.yml

    - name: Measure
      ansible.builtin.import_tasks: bench.yml
  rescue:
    - name: Tell the report why
      rentbench.gpu.plan:
        step: note
        failure: "{{ ansible_failed_result.msg }}"

    - name: Remember the failure for the end
      ansible.builtin.set_fact:
        rentbench_failures: "{{ rentbench_failures | default([]) + [rentbench_job.label] }}"
