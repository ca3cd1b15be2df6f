---
- name: Begin the download, which goes on while the team forms
  ansible.builtin.import_role:
    name: rentbench.gpu.model
    rolespec_validate: false # the planner made its inputs
  vars:
    model_wanted: "{{ rentbench_job.model }}"
    model_keep: "{{ rentbench_job.later_models }}"
    model_wait: false

- name: Form the team
  vars:
    team_spec: "{{ rentbench_job.team }}"
    team_vllm_version: "{{ rentbench_job.vllm_version }}"
    team_gpus: "{{ rentbench_job.link_gpus }}"
    team_env: "{{ rentbench_job.env }}"
    team_min_gbit_s: "{{ rentbench_job.min_link_gbit_s }}"
  block:
    - name: Join
      ansible.builtin.import_role:
        name: rentbench.gpu.team

    - name: Wait until all have joined
      rentbench.gpu.plan:
        step: meet
        stage: joined

    - name: Check the link
      ansible.builtin.import_role:
        name: rentbench.gpu.team
        tasks_from: link
