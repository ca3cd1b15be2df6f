---
- name: Let the head reach this host's prefill replicas
  ansible.builtin.include_role:
    name: rentbench.gpu.nginx
  vars:
    nginx_gpus: "{{ rentbench_job.prefill.gpus }}"
    nginx_tp: "{{ rentbench_job.prefill.tp }}"
    nginx_team: "{{ rentbench_job.team }}"
  when: rentbench_job.front == 'none' and rentbench_job.prefill | length > 0

- name: Wait until the whole team is ready
  rentbench.gpu.plan:
    step: meet
    stage: ready
  when: rentbench_job.team | length > 0

- name: Put vllm-router in front of the replicas
  ansible.builtin.include_role:
    name: rentbench.gpu.router
  vars:
    router_routing: "{{ rentbench_job.routing }}"
    router_replicas: "{{ rentbench_job.bench.schedule.replicas }}"
    router_prefill_replicas: "{{ rentbench_job.prefill.gpus | default(0) // rentbench_job.prefill.tp | default(1) }}"
    router_prefill_urls: "{{ rentbench_job.prefill_urls }}"
    router_timeout_s: "{{ rentbench_job.bench.stall_timeout_s | int }}"
  when: rentbench_job.front == 'router'
