---
- name: Start vllm-router, and send a request through it
  rentbench.gpu.agent:
    command: route
    request:
      router: >-
        {{ rentbench_probe.prefix | rentbench.gpu.router_spec(
             router_port | int, router_routing, router_replicas | int, router_prefill_replicas | int, router_prefill_urls) }}
      timeout_s: "{{ router_timeout_s | int }}"
