---
# One play, so that no host waits for another at the end of a step.
- name: Measure each model of the study on each host
  hosts: all
  gather_facts: false
  strategy: host_pinned
  tasks:
    - name: Plan
      ansible.builtin.import_tasks: tasks/plan.yml

    - name: Tell the report what is asked of this host
      rentbench.gpu.plan:
        step: publish

    - name: Provision and measure
      block:
        - name: Provision
          ansible.builtin.import_tasks: tasks/provision.yml

        - name: Tell the report again, now that the GPUs are known
          rentbench.gpu.plan:
            step: publish

        # Ansible has no while loop, so it asks as often as there can be steps.
        - name: Do each job
          ansible.builtin.include_tasks: tasks/job.yml
          loop: "{{ range(rentbench_plan.most_steps) | list }}"
          loop_control:
            loop_var: rentbench_step
      always:
        - name: Stop, and tell the other hosts even if that fails
          block:
            - name: Stop
              ansible.builtin.import_tasks: tasks/stop.yml
          always:
            - name: Leave the remaining cells to other hosts, and ask how it went
              rentbench.gpu.plan:
                step: outcome
              register: rentbench_outcome

    - name: Say how it went
      ansible.builtin.assert:
        that: rentbench_outcome.failures | length == 0
        success_msg: Done, and the machine is still billing. Now run `rentbench report {{ rentbench_plan.results }}`.
        fail_msg: "These failed, and the machine is still billing: {{ rentbench_outcome.failures | join('; ') }}"
