---
- name: Measure
  rentbench.gpu.agent:
    command: bench
    collect: true
    request:
      job: "{{ bench_job }}"
      facts:
        gpus: "{{ rentbench_probe.gpus }}"
        driver: "{{ rentbench_probe.driver }}"
        sudo: "{{ rentbench_probe.sudo and rentbench_probe.uid != 0 }}"
  register: bench_result
