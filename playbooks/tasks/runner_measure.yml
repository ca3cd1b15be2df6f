---
- name: Serve and measure the job
  vars:
    rentbench_job: "{{ __runner_order.job }}"
  block:
    - name: Serve
      ansible.builtin.import_tasks: "{{ playbook_dir }}/tasks/serve.yml"

    - name: Measure
      ansible.builtin.import_tasks: "{{ playbook_dir }}/tasks/bench.yml"
