---
argument_specs:
  main:
    short_description: >-
      Put vllm-router in front of replicas that are ready, in place of NGINX. Run `tasks_from=install` before they start.
    options:
      router_replicas:
        description: The number of replicas that answer.
        type: int
        required: true
      router_routing:
        description: How the replica that reads a prompt is chosen.
        type: str
        choices: [least-busy, cache-aware]
        default: cache-aware
      router_prefill_replicas:
        description: The number of this host's replicas that only read prompts.
        type: int
        default: 0
      router_prefill_urls:
        description: Such replicas on another host.
        type: list
        elements: str
        default: []
      router_port:
        description: The port to listen on, on loopback.
        type: int
        default: "{{ rentbench_port | default(18000) }}"
      router_timeout_s:
        description: How long the first request through it may take.
        type: int
        default: 300
      router_nixl:
        description: Whether to install NIXL too, by which a prefill replica hands over its KV cache.
        type: bool
        default: false
      router_device:
        description: What vLLM runs on, which decides the build of NIXL.
        type: str
        choices: [cuda, cpu]
        default: cuda
