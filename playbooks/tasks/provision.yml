---
- name: Reach the host
  ansible.builtin.import_tasks: reach.yml

- name: Probe the host
  ansible.builtin.import_role:
    name: rentbench.gpu.probe

- name: Make the driver work, unless it already does
  ansible.builtin.include_tasks: tasks/driver.yml
  vars:
    __provision_driver_plan: >-
      {{ rentbench_probe | rentbench.gpu.driver_plan(
           driver_version | default(''), driver_ignore | default(rentbench_doctor_ignore) | default([]), driver_leave_alone | default(false) | bool,
           rentbench_plan.compilers) }}
  when:
    - rentbench_plan.device == 'cuda'
    - __provision_driver_plan.values() | select is any

- name: Examine the host
  ansible.builtin.import_tasks: doctor.yml

# A reboot for the driver ends a claim.
- name: Claim the host
  ansible.builtin.import_tasks: claim.yml

- name: Install rentbench's own tools
  ansible.builtin.import_role:
    name: rentbench.gpu.runtime
    rolespec_validate: false # its one input is read as a boolean

- name: Collect the runs that finished meanwhile
  rentbench.gpu.agent:
    command: collect
    collect: true

- name: Plan again, for the GPUs that the host really has and the runs that are left
  ansible.builtin.import_tasks: plan.yml

- name: Check each environment that the study names
  ansible.builtin.include_tasks: tasks/environment.yml
  loop: "{{ rentbench_plan.environments }}"
  loop_control:
    loop_var: __environment

- name: Begin the first download, which goes on while the engines install
  ansible.builtin.import_role:
    name: rentbench.gpu.model
    rolespec_validate: false # the planner made its inputs
  vars:
    model_wanted: "{{ rentbench_plan.models | first }}"
    model_keep: "{{ rentbench_plan.models | map(attribute='id') }}"
    model_wait: false
  when: rentbench_plan.most_steps > 0 and not rentbench_probe.serving

- name: Prepare for the images that the study names
  when: rentbench_plan.images is truthy
  block:
    - name: Install a container runtime, unless there is one
      ansible.builtin.include_role:
        name: rentbench.gpu.containers
      vars:
        containers_device: "{{ rentbench_plan.device }}"

    - name: Begin the first pull, which goes on until it ends or a run begins
      ansible.builtin.include_role:
        name: rentbench.gpu.image
      vars:
        image_name: "{{ rentbench_plan.images | first }}"
        image_wait: false
      when: rentbench_plan.most_steps > 0 and not rentbench_probe.serving

- name: Install each version of vLLM that the study names
  ansible.builtin.include_role:
    name: rentbench.gpu.vllm
  vars:
    vllm_device: "{{ rentbench_plan.device }}"
    vllm_version: "{{ __vllm_version }}"
  loop: "{{ rentbench_plan.vllm_versions }}"
  loop_control:
    loop_var: __vllm_version

- name: Install the load client, where no vLLM has brought it
  ansible.builtin.import_role:
    name: rentbench.gpu.vllm
    tasks_from: client
  when: rentbench_plan.vllm_versions | length == 0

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
