---
- name: Check the link to the other members
  rentbench.gpu.agent:
    command: link
    request:
      python: "{{ rentbench_probe.prefix }}/vllm/{{ team_vllm_version }}/bin/python"
      gpus: "{{ range(team_gpus | int) | list }}"
      env: "{{ team_env }}"
      nvlink: "{{ rentbench_probe.gpus | map(attribute='links') | flatten | select('match', 'NV') | list | length > 0 }}"
      engine: "{{ 'vllm' | rentbench.gpu.engine_profile }}"
      timeout_s: "{{ team_timeout_s | int }}"
      least_gbit_s: "{{ team_min_gbit_s | float }}"
