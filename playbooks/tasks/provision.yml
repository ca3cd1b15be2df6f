---
- name: Reach the host
  ansible.builtin.import_tasks: reach.yml

- name: Probe the host
  ansible.builtin.import_role:
    name: rentbench.gpu.probe

- name: Make sure that the driver works
  when: rentbench_plan.device == 'cuda'
  block:
    - name: Refuse the wrong machine before anything is installed
      ansible.builtin.import_tasks: doctor.yml
      vars:
        doctor_before_driver: true

    - name: Claim the host before anything is changed
      ansible.builtin.import_tasks: claim.yml

    - name: Install the driver
      ansible.builtin.import_role:
        name: rentbench.gpu.driver

- name: Examine the host
  ansible.builtin.import_tasks: doctor.yml

# A reboot for the driver ends a claim.
- name: Claim the host
  ansible.builtin.import_tasks: claim.yml

- name: Install rentbench's own tools
  ansible.builtin.import_role:
    name: rentbench.gpu.runtime

- name: Collect the runs that finished meanwhile
  rentbench.gpu.agent:
    command: collect
    collect: true

- name: Plan again, for the GPUs that the host really has and the runs that are left
  ansible.builtin.import_tasks: plan.yml

- name: Begin the first download, which goes on while vLLM installs
  ansible.builtin.import_role:
    name: rentbench.gpu.model
  vars:
    model_wanted: "{{ rentbench_plan.models | first }}"
    model_keep: "{{ rentbench_plan.models | map(attribute='id') }}"
    model_wait: false
  when: rentbench_plan.most_steps > 0 and not rentbench_probe.serving

- name: Install each version of vLLM that the study names
  ansible.builtin.include_role:
    name: rentbench.gpu.vllm
  vars:
    vllm_device: "{{ rentbench_plan.device }}"
  loop: "{{ rentbench_plan.vllm_versions }}"
  loop_control:
    loop_var: vllm_version

- name: Install NGINX
  ansible.builtin.import_role:
    name: rentbench.gpu.nginx
    tasks_from: install

- name: Install vllm-router, if the study needs it
  ansible.builtin.include_role:
    name: rentbench.gpu.router
    tasks_from: install
  vars:
    router_device: "{{ rentbench_plan.device }}"
    router_nixl: "{{ rentbench_plan.nixl }}"
  when: rentbench_plan.router

- name: Install what a team needs, if the study has one
  ansible.builtin.include_role:
    name: rentbench.gpu.team
    tasks_from: install
  when: rentbench_plan.team
