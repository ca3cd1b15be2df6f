---
- name: Measure
  ansible.builtin.import_role:
    name: rentbench.gpu.bench
    rolespec_validate: false # the planner made its inputs
  vars:
    bench_job: "{{ rentbench_job.bench }}"
  when: rentbench_job.front != 'none'
