---
- name: Install nftables, for the team's firewall
  when: not rentbench_probe.programs.nft and (rentbench_probe.uid == 0 or rentbench_probe.sudo)
  block:
    - name: Install nftables without its service, which would replace the host's own rules
      rentbench.gpu.packages:
        names: [nftables]
        leave_services: true
      become: "{{ rentbench_probe.uid != 0 }}"
  rescue:
    - name: Warn that nftables is missing
      ansible.builtin.debug:
        msg: "Warning: nftables could not be installed, so a team cannot have a firewall here. Check the host's apt sources."

- name: Prepare for RDMA
  ansible.builtin.include_tasks: rdma.yml
  when: (rentbench_probe.infiniband + rentbench_probe.roce) is truthy and (rentbench_probe.uid == 0 or rentbench_probe.sudo)
