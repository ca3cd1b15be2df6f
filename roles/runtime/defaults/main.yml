---
runtime_engine_user: "{{ ansible_connection | default('ssh') is not search('local$') }}"
