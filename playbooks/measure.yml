---
# For `rentbench run`, which passes rentbench_plan, rentbench_probe and rentbench_job.
- name: Serve and measure the job that the runner hands over
  hosts: all
  gather_facts: false
  strategy: host_pinned
  tasks:
    - name: Serve
      ansible.builtin.import_tasks: tasks/serve.yml

    - name: Measure
      ansible.builtin.import_tasks: tasks/bench.yml
