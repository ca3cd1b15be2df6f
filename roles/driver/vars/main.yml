---
# A container's root has no sudo.
__driver_become: "{{ rentbench_probe.uid != 0 }}"
__driver_lock_retries: "{{ driver_lock_timeout | int // 5 }}"
