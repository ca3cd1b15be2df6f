---
- name: Take the old driver out of use
  ansible.builtin.include_tasks: unload.yml
  when: __driver_plan.driver_error is truthy

- name: Prepare apt
  ansible.builtin.include_tasks: apt.yml
  when: __driver_plan.tools is truthy or __driver_plan.driver is truthy

- name: Install packages
  become: "{{ __driver_become }}"
  block:
    - name: Install the compiler, the kernel's headers and the CUDA toolkit
      ansible.builtin.apt:
        name: "{{ __driver_plan.tools }}"
      when: __driver_plan.tools is truthy

    # Alone, because apt reads the pin only in its next transaction.
    - name: Pin the driver's version
      ansible.builtin.apt:
        name: "{{ __driver_plan.pin }}"
      when: __driver_plan.pin is truthy

    - name: Install the driver with open kernel modules
      ansible.builtin.apt:
        name: "{{ __driver_plan.driver }}"
        install_recommends: true # as the vendors' instructions do
      when: __driver_plan.driver is truthy

    - name: Keep unattended upgrades from replacing libraries under the loaded module
      ansible.builtin.copy:
        dest: /etc/apt/apt.conf.d/51rentbench-driver
        content: |
          Unattended-Upgrade::Package-Blacklist { ".*nvidia"; "libcuda"; "libnvsdm"; };
        mode: "0644"
      when: __driver_plan.driver is truthy

- name: Put the new driver to use
  ansible.builtin.include_tasks: "{{ 'load.yml' if __driver_plan.driver_error else 'probe.yml' }}"
