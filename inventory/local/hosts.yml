---
# This computer, with no GPU: real vLLM on the CPU, and a core for each GPU.
cpu:
  hosts:
    local:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
  vars:
    rentbench_study: local
