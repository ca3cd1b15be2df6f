---
- name: Show each host's logs
  hosts: all
  gather_facts: false
  strategy: host_pinned
  tasks:
    - name: Check that the inventory is filled in
      rentbench.gpu.plan:
        step: address

    - name: Follow the logs
      rentbench.gpu.agent:
        command: logs
        request:
          follow: "{{ logs_follow | default(true) | bool }}"
