---
- name: Install NGINX
  ansible.builtin.import_tasks: install.yml

- name: Configure and start NGINX
  ansible.builtin.import_tasks: start.yml
