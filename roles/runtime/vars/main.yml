---
__runtime_has_root: "{{ rentbench_probe.uid == 0 or rentbench_probe.sudo }}"
