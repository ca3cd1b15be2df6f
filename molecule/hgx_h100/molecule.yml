---
# A good driver beside a Fabric Manager of another release. The driver stays, and gets its own.
provisioner:
  inventory:
    group_vars:
      all:
        doctor_gpu: h100
        doctor_gpus: 8
        rented:
          machine: HGX_H100
          packages: { nvidia-driver-cuda: 580.95.05-1, nvidia-kernel-open-dkms: 580.95.05-1, nvidia-fabricmanager: 595.71.05-1 }
        expected:
          smi: 580.95.05, Completed
          packages: [nvidia-driver-cuda, nvidia-kernel-open-dkms, nvidia-fabricmanager]
