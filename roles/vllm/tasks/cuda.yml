---
- name: Fetch the prebuilt kernels, once
  when: vllm_kernels and __vllm_installed is changed
  block:
    - name: Fetch the prebuilt kernels
      ansible.builtin.command:
        argv: [timeout, "1800", "{{ __vllm_venv }}/bin/vllm", download-kernels]
      changed_when: true
  rescue:
    - name: Go on without them
      ansible.builtin.debug:
        msg: >-
          `vllm download-kernels` failed, so the first start compiles its kernels and takes longer.
          Should that fail too, runs get the finding slow-kernels.
