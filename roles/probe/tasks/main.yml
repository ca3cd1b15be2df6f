---
- name: Probe the host
  rentbench.gpu.probe:
    prefix: "{{ probe_prefix }}"
    models_dir: "{{ probe_models_dir }}"
    timeout: "{{ probe_timeout }}"
