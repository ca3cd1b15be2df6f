---
# A container as marketplaces rent it, provisioned and measured: a dead apt source, a held CUDA library, a CPU quota
# below the cores that it shows, and a network volume that ignores file modes.
scenario:
  test_sequence: [create, converge, verify, destroy]
provisioner:
  env:
    PIP_FIND_LINKS: /opt/standin
  playbooks: { converge: converge.yml, verify: verify.yml }
  inventory:
    group_vars:
      all:
        rented:
          machine: RTX_5090
          container: true
          debian: true
          dead_source: true
          packages: { nvidia-driver-cuda: 580.95.05-1, nvidia-kernel-open-dkms: 580.95.05-1, libcublas-13-0: 13.0.0.19-1 }
          cpu_quota: 0.5
          volume: /workspace
          wheels: /opt/standin
        rentbench_study: ${MOLECULE_SCENARIO_DIRECTORY}/files/study.yml
        rentbench_results: ${MOLECULE_EPHEMERAL_DIRECTORY}/results
        rentbench_models_dir: /workspace/rentbench-models
    hosts:
      rtx5090: { children: { rented: {} } }
