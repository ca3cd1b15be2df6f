---
- name: Ask what this host does next
  rentbench.gpu.plan:
    step: next
  register: rentbench_assigned
  no_log: true # a job can hold secrets
  when: rentbench_step == 0 or rentbench_assigned.job | default({}) | length > 0

- name: Do the job, and go on to the next if it fails
  when: rentbench_assigned.job | default({}) | length > 0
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
    - name: Record why the job failed
      rentbench.gpu.plan:
        step: note
        failure: "{{ ansible_failed_result.msg }}"
