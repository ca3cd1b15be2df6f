---
- name: Claim the host, unless another sweep has it
  rentbench.gpu.claim:
    prefix: "{{ rentbench_probe.prefix }}"
    sweep: "{{ rentbench_plan.sweep }}"
    host: "{{ inventory_hostname }}"
    results: "{{ rentbench_plan.results }}"
    state: "{{ __claim_state | default('claimed') }}"
    on_idle: "{{ rentbench_on_idle | default('') if __claim_keeps_results else '' }}"
    idle_timeout_s: "{{ rentbench_plan.idle_timeout_s }}"
  vars:
    __claim_keeps_results: "{{ not rentbench_contact.holds_results or rentbench_on_idle_saves_results | default(false) | bool }}"
  register: __claim_result

- name: Warn that a restart disarms on_idle
  ansible.builtin.debug:
    msg: "Warning: if this host restarts, on_idle will not run. To outlast that, it needs systemd, and root or sudo."
  when: __claim_result.armed_until_restart
