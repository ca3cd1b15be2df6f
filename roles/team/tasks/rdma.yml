---
# A failure here spoils only the cells that need a team. The check of the link says what is missing.
- name: Install the libraries by which NCCL and NIXL use RDMA
  rentbench.gpu.packages:
    names: "{{ __team_missing }}"
  vars:
    __team_missing: "{{ ['libibverbs1', 'ibverbs-providers'] | reject('in', rentbench_probe.packages) | list }}"
  become: "{{ rentbench_probe.uid != 0 }}"
  register: __team_libraries
  failed_when: false
  when: __team_missing is truthy

- name: Warn that those libraries are missing
  ansible.builtin.debug:
    msg: "Warning: the libraries for RDMA could not be installed. {{ __team_libraries.msg }}"
  when: __team_libraries.msg is defined

# It does not load on a kernel whose InfiniBand stack lacks peer memory. NVIDIA's open modules use DMA-BUF there.
- name: Let the network cards reach the GPUs' memory
  ansible.builtin.command:
    argv: [modprobe, nvidia_peermem]
  become: "{{ rentbench_probe.uid != 0 }}"
  register: __team_peermem
  changed_when: __team_peermem.rc == 0
  failed_when: false
  when:
    - not rentbench_probe.container
    - "'nvidia' in rentbench_probe.kernel.modules"
    - "'nvidia_peermem' not in rentbench_probe.kernel.modules"
