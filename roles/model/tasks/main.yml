---
- name: Create the folder for models
  ansible.builtin.file:
    path: "{{ rentbench_probe.models_dir }}"
    state: directory
    owner: "{{ rentbench_probe.user }}"
    mode: "0755"
  become: "{{ rentbench_probe.uid != 0 }}"
  when: not rentbench_probe.models_dir_writable

- name: Download the model
  rentbench.gpu.agent:
    command: download
    request:
      models_dir: "{{ rentbench_probe.models_dir }}"
      queue: "{{ [model_wanted, model_next] | select | list }}"
      keep: "{{ model_keep }}"
      wait: "{{ model_wait }}"
  register: model_download
