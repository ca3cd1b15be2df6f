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

- name: Create the prefix
  ansible.builtin.file:
    path: "{{ rentbench_probe.prefix }}/secrets"
    state: directory
    mode: "0700"

- name: Pass on the Hugging Face token and the package index settings
  ansible.builtin.copy:
    content: "{{ lookup('rentbench.gpu.environment') | to_json(sort_keys=true) }}"
    dest: "{{ rentbench_probe.prefix }}/secrets/environment.json"
    mode: "0600"
  no_log: true

- name: Install the tools
  rentbench.gpu.venv:
    prefix: "{{ rentbench_probe.prefix }}"
    path: "{{ rentbench_probe.prefix }}/tools"
    requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt').splitlines() }}"
    python: "3.11"

- name: Configure supervisord
  ansible.builtin.copy:
    src: supervisord.conf
    dest: "{{ rentbench_probe.prefix }}/supervisord.conf"
    mode: "0644"

- name: Install the agent
  ansible.builtin.copy:
    src: "{{ lookup('rentbench.gpu.agent_archive') }}"
    dest: "{{ rentbench_probe.prefix }}/agent.pyz"
    mode: "0644"
