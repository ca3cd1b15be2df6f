---
# A bare system: no driver, no compiler, and a nouveau that will not let go of the console.
provisioner:
  inventory:
    group_vars:
      all:
        doctor_gpu: rtx4090
        doctor_gpus: 4
        rented: { machine: RTX_4090, compiler: false, nouveau: true, in_use: [nouveau] }
        expected:
          smi: "580.126.20, [N/A]"
          rebooted: true
          packages: [nvidia-driver-pinning-580, nvidia-driver-cuda, nvidia-kernel-open-dkms]
