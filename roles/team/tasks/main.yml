---
- name: Join the team
  rentbench.gpu.agent:
    command: team
    request:
      team: "{{ team_spec }}"
      facts: "{{ rentbench_probe | rentbench.gpu.host_facts }}"
