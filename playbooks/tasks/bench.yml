---
- name: Measure
  ansible.builtin.import_role:
    name: rentbench.gpu.bench
  vars:
    bench_job: "{{ rentbench_job.bench }}"
  when: rentbench_job.front != 'none'
