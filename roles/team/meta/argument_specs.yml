---
argument_specs:
  main:
    short_description: >-
      Admit only a team's other hosts, and keep watch with them. Once all have joined, `tasks_from=link` checks the link.
    options:
      team_spec:
        description: The members and this host's rank, as `plugins/plugin_utils/protocol/team.py` types them.
        type: dict
        required: true
      team_vllm_version:
        description: A version that the role vllm installed. Its PyTorch checks the link.
        type: str
        default: 0.35.0
      team_gpus:
        description: The GPUs of each host that take part in that check. With none, it runs on the CPU.
        type: int
        default: 0
      team_env:
        description: More environment variables for the check, as text.
        type: dict
        default: {}
      team_min_gbit_s:
        description: A slower link is refused.
        type: float
        default: 0.5
      team_timeout_s:
        description: After this long, the check counts as hung.
        type: int
        default: "{{ rentbench_all_reduce_timeout_s | default(90) }}"
