---
# A bare system with no switches. Nothing holds its GPUs, so it needs neither Fabric Manager nor a reboot.
provisioner:
  inventory:
    group_vars:
      all:
        doctor_gpu: rtx4090
        doctor_gpus: 4
        rented: { machine: RTX_4090 }
        expected:
          smi: "580.126.20, [N/A]"
          packages: [nvidia-driver-pinning-580, nvidia-driver-cuda, nvidia-kernel-open-dkms]
