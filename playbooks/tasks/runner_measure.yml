---
- name: Serve and measure the job
  vars:
    rentbench_job: "{{ __runner_order.job }}"
  block:
    - name: Serve
      ansible.builtin.import_tasks: tasks/serve.yml

    - name: Measure
      ansible.builtin.import_tasks: tasks/bench.yml
