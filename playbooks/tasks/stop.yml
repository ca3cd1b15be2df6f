---
- name: Stop the replicas, NGINX and the supervisor
  rentbench.gpu.agent:
    command: stop
    collect: true
