---
- name: Make the host fit to measure on
  hosts: rented
  gather_facts: false
  roles:
    - role: rentbench.gpu.probe
    - role: rentbench.gpu.doctor
      doctor_before_driver: true
    - role: rentbench.gpu.driver
    - role: rentbench.gpu.doctor
