---
- name: Decide what the host needs
  ansible.builtin.set_fact:
    __driver_plan: "{{ rentbench_probe | rentbench.gpu.driver_plan(driver_version) }}"

- name: Refuse a host that cannot be made ready
  ansible.builtin.fail:
    msg: "{{ __driver_plan.refusal }}"
  when: __driver_plan.refusal is truthy

# Each step depends on the one before, so check mode can only tell.
- name: Tell what would be changed
  ansible.builtin.debug:
    msg: "{{ __driver_plan | dict2items | selectattr('value') | items2dict }}"
  changed_when: true
  when: ansible_check_mode and __driver_plan.values() | select is any

- name: Mend the host
  when: not ansible_check_mode
  module_defaults:
    ansible.builtin.apt:
      lock_timeout: "{{ driver_lock_timeout }}"
      install_recommends: false
      allow_downgrade: true
      allow_change_held_packages: true # providers hold the driver that they ship
  block:
    - name: Install the driver and the tools
      ansible.builtin.include_tasks: install.yml
      when: __driver_plan.driver_error is truthy or __driver_plan.tools is truthy

    - name: Bring up the NVLink fabric
      ansible.builtin.include_tasks: fabric.yml
      when: __driver_plan.fabric_error is truthy
