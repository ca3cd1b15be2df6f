---
- name: Note whether a reboot could help, and what to start again
  ansible.builtin.set_fact:
    __driver_replaced: "{{ __driver_plan.unload is truthy }}"
    __driver_restart: "{{ __driver_plan.restart }}"

- name: Load the kernel modules
  ansible.builtin.command:
    argv: [modprobe, --all, nvidia, nvidia_uvm]
  become: "{{ __driver_become }}"
  register: __driver_loaded
  changed_when: __driver_loaded.rc == 0
  failed_when: __driver_loaded.rc != 0 and not __driver_replaced

- name: See whether the driver works
  ansible.builtin.import_tasks: probe.yml

- name: Reboot, since the old module did not make way
  when: __driver_plan.driver_error is truthy and __driver_replaced
  block:
    # Ansible cannot reboot the machine that it runs on.
    - name: Leave the reboot to the user
      ansible.builtin.fail:
        msg: The driver is installed, and needs a reboot. Reboot {{ inventory_hostname }}, then run this again.
      when: not driver_reboot | bool or ansible_connection in ['local', 'ansible.builtin.local']

    - name: Reboot
      ansible.builtin.reboot:
        reboot_timeout: "{{ driver_reboot_timeout }}"
      become: "{{ __driver_become }}"

    - name: See whether the driver works now
      ansible.builtin.include_tasks: probe.yml

- name: Refuse a driver that does not work
  ansible.builtin.fail:
    msg: "{{ __driver_plan.driver_error }} Provisioning did not mend this. On the host, see `dkms status` and `dmesg`."
  when: __driver_plan.driver_error is truthy

- name: Start the services that were stopped
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: started
  become: "{{ __driver_become }}"
  loop: "{{ __driver_restart }}"
