---
- name: Check that the layout has a replica
  ansible.builtin.assert:
    that: __nginx_upstream_ports | length > 0
    fail_msg: >-
      TP{{ nginx_tp }} × PP{{ nginx_pp }} × DP{{ nginx_dp }} needs more than {{ nginx_gpus }} GPUs. Lower one of them.
    quiet: true

- name: Have NGINX check the configuration, and start it
  rentbench.gpu.agent:
    command: balance
    request:
      port: "{{ nginx_port | int }}"
      config: "{{ lookup('ansible.builtin.template', 'nginx.conf.j2') }}"
