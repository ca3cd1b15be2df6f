---
__replicas_venv: "{{ rentbench_probe.prefix }}/vllm/{{ replicas_vllm_version }}"
__replicas_specs: >-
  {{ rentbench_probe | rentbench.gpu.replicas(
       device=replicas_device, gpus=replicas_gpus | int, tp=replicas_tp | int, pp=replicas_pp | int,
       dp=replicas_dp | int, port=replicas_port | int, venv=__replicas_venv, model=replicas_model,
       path=replicas_path, args=replicas_args, env=replicas_env,
       nodes=replicas_nodes | int, team=replicas_team, prefill=replicas_prefill) }}
