---
- name: Use what is being served
  hosts: rented
  gather_facts: false
  tasks:
    - name: Ask a question through NGINX
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ rentbench_port }}/v1/completions
        method: POST
        body_format: json
        body: { model: rentbench/tiny-2-layers, prompt: The capital of France is }
        use_proxy: false
      register: reply

    - name: See which processes hold the GPUs
      ansible.builtin.command:
        argv: [nvidia-smi, --query-compute-apps=pid, "--format=csv,noheader"]
      changed_when: false
      register: holders

    - name: The answer is right, and each pair of GPUs under one switch has a replica of its own
      ansible.builtin.assert:
        that:
          - reply.json.choices[0].text is search('Paris')
          - holders.stdout_lines | length == 4
          - holders.stdout_lines[0] == holders.stdout_lines[1] != holders.stdout_lines[2] == holders.stdout_lines[3]
