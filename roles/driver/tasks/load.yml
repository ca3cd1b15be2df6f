---
- name: Record whether a reboot could help, and what to start afterwards
  ansible.builtin.set_fact:
    __driver_replaced: "{{ __driver_plan.unload is truthy }}"
    __driver_restart: "{{ __driver_plan.restart | union(['nvidia-persistenced'] if __driver_installs else []) }}"

- name: Keep nouveau from loading
  ansible.builtin.include_tasks: nouveau.yml
  when: __driver_plan.nouveau

- name: Unload the old driver
  ansible.builtin.import_tasks: unload.yml

- name: Load the kernel modules
  ansible.builtin.command:
    argv: [modprobe, --all, nvidia, nvidia_uvm]
  become: "{{ __driver_become }}"
  register: __driver_loaded
  changed_when: __driver_loaded.rc == 0
  failed_when: __driver_loaded.rc != 0 and not __driver_replaced

- name: Check whether the driver works
  ansible.builtin.import_tasks: probe.yml

# Ansible cannot reboot the machine that it runs on. One that holds the results is such a machine, even over SSH.
- name: Record whether the user has to reboot the host
  ansible.builtin.set_fact:
    __driver_awaits_reboot: >-
      {{ not driver_reboot | bool or ansible_connection in ['local', 'ansible.builtin.local']
         or rentbench_contact.holds_results | default(false) }}
  when: __driver_plan.driver_error is truthy and __driver_replaced

- name: Finish loading the driver
  when: not __driver_awaits_reboot
  block:
    - name: Reboot, since the old module could not be unloaded
      ansible.builtin.reboot:
        reboot_timeout: "{{ driver_reboot_timeout }}"
      vars:
        ansible_ssh_retries: 0 # or the command that ends the connection would be sent again after the boot
      become: "{{ __driver_become }}"
      when: __driver_plan.driver_error is truthy and __driver_replaced

    - name: Check whether the driver works now
      ansible.builtin.include_tasks: probe.yml
      when: __driver_plan.driver_error is truthy and __driver_replaced

    - name: Fail if the driver does not work
      ansible.builtin.fail:
        msg: "{{ __driver_plan.driver_error }} Provisioning did not fix this. On the host, see `dmesg`."
      when: __driver_plan.driver_error is truthy

    - name: Load nvidia_peermem again, since RDMA may depend on it
      ansible.builtin.command:
        argv: [modprobe, nvidia_peermem]
      become: "{{ __driver_become }}"
      register: __driver_peermem
      changed_when: __driver_peermem.rc == 0
      failed_when: false # the open modules use DMA-BUF where it does not load
      when: "'nvidia_peermem' in __driver_before.kernel.modules"

    - name: Start the driver's services
      ansible.builtin.import_tasks: start.yml
      when: __driver_restart is truthy
