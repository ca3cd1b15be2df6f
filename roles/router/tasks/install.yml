---
- name: Install vllm-router
  rentbench.gpu.venv:
    prefix: "{{ rentbench_probe.prefix }}"
    path: "{{ rentbench_probe.prefix }}/router"
    requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt').splitlines() }}"

# In vLLM's own environment it would be there for every run, and vLLM uses what it finds.
- name: Install NIXL beside vLLM
  when: router_nixl
  block:
    - name: Install NIXL
      rentbench.gpu.venv:
        prefix: "{{ rentbench_probe.prefix }}"
        path: "{{ rentbench_probe.prefix }}/nixl"
        requirements:
          - nixl=={{ __router_nixl_version }}
          - "{{ __router_nixl_builds[router_device] }}=={{ __router_nixl_version }}"
        excludes: "{{ ['numpy', 'torch'] + __router_nixl_builds.values() | reject('eq', __router_nixl_builds[router_device]) | list }}"
      register: __router_nixl

    - name: Link to its packages by a path that names no Python version
      ansible.builtin.file:
        src: "{{ __router_nixl.site_packages }}"
        dest: "{{ rentbench_probe.prefix }}/nixl/packages"
        state: link
      when: not ansible_check_mode
