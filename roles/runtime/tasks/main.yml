---
- name: Probe the host
  ansible.builtin.include_role:
    name: rentbench.gpu.probe
  when: rentbench_probe is not defined

- name: Check that the prefix can hold supervisord's socket
  ansible.builtin.assert:
    that: rentbench_probe.prefix is match('^[\w/.@+ -]{1,80}$')
    fail_msg: Set rentbench_prefix to a path of at most 80 letters, digits, spaces and /.@+-_ signs.
    quiet: true

- name: Install the agent, and pass on the Hugging Face token and the package index settings
  rentbench.gpu.prefix:
    path: "{{ rentbench_probe.prefix }}"
    agent: "{{ lookup('rentbench.gpu.agent_archive') }}"
    supervisord_conf: "{{ lookup('ansible.builtin.file', 'supervisord.conf', rstrip=false) }}"
    settings: "{{ lookup('rentbench.gpu.environment') | to_json(sort_keys=true) }}"
    engine_user: "{{ runtime_engine_user | bool and __runtime_has_root }}"

- name: Warn that engines run as the login
  ansible.builtin.debug:
    msg: >-
      Warning: this login has neither root nor sudo, so engines run as the login, and a model's own code can read its
      files and keys.
  when: runtime_engine_user | bool and not __runtime_has_root

- name: Install the tools
  rentbench.gpu.venv:
    prefix: "{{ rentbench_probe.prefix }}"
    path: "{{ rentbench_probe.prefix }}/tools"
    requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt').splitlines() }}"
