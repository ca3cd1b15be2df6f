---
- name: Take the old driver out of use
  become: "{{ __driver_become }}"
  block:
    - name: Stop the services that hold it
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: stopped
      loop: "{{ __driver_plan.stop }}"

    - name: Blacklist nouveau
      ansible.builtin.copy:
        dest: /etc/modprobe.d/rentbench-nouveau.conf
        content: |
          blacklist nouveau
          options nouveau modeset=0
        mode: "0644"
      when: __driver_plan.nouveau

    - name: Rebuild the initramfs, which loads nouveau first
      ansible.builtin.command:
        argv: [update-initramfs, -u, -k, "{{ rentbench_probe.kernel.release }}"]
      changed_when: true
      when: __driver_plan.nouveau

    # A module that is in use stays until the reboot. Unlike modprobe, rmmod needs no file for it on disk.
    - name: Unload its kernel modules
      ansible.builtin.command:
        argv: "{{ ['rmmod'] + __driver_plan.unload }}"
      register: __driver_unloaded
      changed_when: __driver_unloaded.rc == 0
      failed_when: __driver_unloaded.rc != 0 and __driver_unloaded.stderr is not search('is in use|not currently loaded')
      when: __driver_plan.unload is truthy

    - name: Remove a driver that came from NVIDIA's .run installer
      ansible.builtin.command:
        argv: ["{{ __driver_plan.uninstaller }}", --silent]
        removes: "{{ __driver_plan.uninstaller }}"
      when: __driver_plan.uninstaller is truthy
