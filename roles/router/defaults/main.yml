---
router_routing: cache-aware
router_prefill_replicas: 0
router_prefill_urls: []
router_port: "{{ rentbench_port | default(18000) }}"
router_timeout_s: 300
router_device: cuda
router_nixl: false
