---
# No driver, and switches that show only in the ConnectX functions' product data.
provisioner:
  inventory:
    group_vars:
      all:
        doctor_gpu: b200
        doctor_gpus: 8
        rented: { machine: HGX_B200 }
        expected:
          smi: 580.126.20, Completed
          packages:
            - nvidia-driver-pinning-580
            - nvidia-driver-cuda
            - nvidia-kernel-open-dkms
            - nvidia-fabricmanager
            - libnvidia-nscq
            - libnvsdm
            - nvlsm
