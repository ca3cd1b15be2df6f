---
# The driver and the fabric are the provider's, though the switches show. Only the toolkit is added.
provisioner:
  inventory:
    group_vars:
      all:
        doctor_gpu: h200
        doctor_gpus: 8
        rented:
          machine: HGX_H200
          container: true
          packages: { nvidia-driver-cuda: 580.95.05-1, nvidia-kernel-open-dkms: 580.95.05-1 }
        expected:
          smi: 580.95.05, Completed
          packages: [nvidia-driver-cuda, nvidia-kernel-open-dkms]
