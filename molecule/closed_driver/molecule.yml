---
# Blackwell under a closed driver that the provider holds. It is replaced without a reboot.
provisioner:
  inventory:
    group_vars:
      all:
        doctor_gpu: rtx5090
        doctor_gpus: 4
        rented:
          machine: RTX_5090
          packages: { nvidia-driver-cuda: 595.71.05-1, nvidia-kernel-dkms: 595.71.05-1, nvidia-container-toolkit: 1.18.0-1 }
        expected:
          smi: "580.126.20, [N/A]"
          packages: [nvidia-driver-pinning-580, nvidia-driver-cuda, nvidia-kernel-open-dkms, nvidia-container-toolkit]
