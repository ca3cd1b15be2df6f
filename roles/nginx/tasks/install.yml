---
# Asking the shell takes a tenth of the time of sending a module.
- name: Look for NGINX
  ansible.builtin.raw: test -e {{ (__nginx_folder ~ '/nginx') | quote }}
  register: __nginx_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Unpack NGINX
  rentbench.gpu.deb_file:
    prefix: "{{ rentbench_probe.prefix }}"
    packages: [nginx, nginx-light] # on Ubuntu 22.04, the first holds no program
    member: usr/sbin/nginx
    dest: "{{ __nginx_folder }}/nginx"
  when: __nginx_found.rc != 0
