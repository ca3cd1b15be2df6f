---
- name: Unpack NGINX
  rentbench.gpu.deb_file:
    prefix: "{{ rentbench_probe.prefix }}"
    packages: [nginx, nginx-light] # on Ubuntu 22.04, the first holds no program
    member: usr/sbin/nginx
    dest: "{{ __nginx_folder }}/nginx"
