---
# The driver and the fabric are the provider's, though the switches show. Only the toolkit is added,
# past empty package lists, an apt source that is dead and a cuBLAS that is held at an old version.
provisioner:
  inventory:
    group_vars:
      all:
        doctor_gpu: h200
        doctor_gpus: 8
        rented:
          machine: HGX_H200
          container: true
          dead_source: true
          packages: { nvidia-driver-cuda: 580.95.05-1, nvidia-kernel-open-dkms: 580.95.05-1, libcublas-13-0: 13.0.0.19-1 }
        expected:
          smi: 580.95.05, Completed
          packages: [nvidia-driver-cuda, nvidia-kernel-open-dkms]
          held: { libcublas-13-0: 13.0.0.19-1 }
