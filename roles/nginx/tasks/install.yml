---
- name: Unpack NGINX
  rentbench.gpu.nginx_binary:
    dest: "{{ __nginx_folder }}/nginx"
