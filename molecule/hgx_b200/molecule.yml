---
# A bare system: no driver, no compiler, and a nouveau that will not let go of the console. Its switches show only in
# the ConnectX functions' product data.
provisioner:
  inventory:
    group_vars:
      all:
        doctor_gpu: b200
        doctor_gpus: 8
        rented: { machine: HGX_B200, debian: true, compiler: false, nouveau: true, in_use: [nouveau] }
        expected:
          smi: 580.126.20, Completed
          rebooted: true
          packages:
            - nvidia-driver-pinning-580
            - nvidia-driver-cuda
            - nvidia-kernel-open-dkms
            - nvidia-fabricmanager
            - libnvidia-nscq
            - libnvsdm
            - nvlsm
