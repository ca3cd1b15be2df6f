---
team_vllm_version: 0.35.0
team_gpus: 0
team_env: {}
team_min_gbit_s: 0.5
team_timeout_s: "{{ rentbench_all_reduce_timeout_s | default(90) }}"
