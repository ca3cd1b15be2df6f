---
- name: Prepare apt
  become: "{{ __driver_become }}"
  block:
    # dpkg does not wait for its lock, and packages that it cannot configure are purged next.
    - name: Finish an installation that was interrupted
      ansible.builtin.command:
        argv: [dpkg, --configure, --pending, --force-confold]
      environment:
        DEBIAN_FRONTEND: noninteractive
      register: __driver_configured
      until: __driver_configured.stderr is not search('lock.* by another process')
      retries: "{{ __driver_lock_retries }}"
      delay: 5
      changed_when: true
      failed_when: __driver_configured.rc != 0 and __driver_plan.purge is falsy
      when: rentbench_probe.apt.interrupted

    - name: Remove the old driver's packages
      ansible.builtin.apt:
        name: "{{ __driver_plan.purge }}"
        state: absent
        purge: true
      when: __driver_plan.purge is truthy

    - name: Enable Debian's contrib, which NVIDIA's packages depend on
      ansible.builtin.replace:
        path: "{{ item }}"
        regexp: '^((?:deb\s.*debian|Components:)(?!.*\bcontrib\b).*\smain)(?=\s|$)'
        replace: '\1 contrib'
      loop: [/etc/apt/sources.list, /etc/apt/sources.list.d/debian.sources]
      register: __driver_contrib
      failed_when: __driver_contrib is failed and 'does not exist' not in __driver_contrib.msg
      when: __driver_plan.contrib

    - name: Add NVIDIA's repository
      ansible.builtin.apt:
        deb: "{{ driver_repository }}/{{ __driver_plan.keyring }}"
      register: __driver_keyring
      until: __driver_keyring.stderr | default('') is not search('lock.* by another process')
      retries: "{{ __driver_lock_retries }}"
      delay: 5
      when: __driver_plan.keyring is truthy

    - name: Update the package lists
      ansible.builtin.apt:
        update_cache: true
