---
argument_specs:
  main:
    short_description: Give a probed host a driver, Fabric Manager, a compiler and the CUDA toolkit, where it lacks them.
    options:
      driver_version:
        description: >-
          A branch (580) or an exact version (580.126.20) to insist on. If empty, a driver that is good enough stays,
          and any other is replaced with branch 580 (595 on Debian 13).
        type: str
        default: ""
      driver_reboot:
        description: Reboot when the old kernel module will not make way. If false, the role fails and says so.
        type: bool
        default: true
      driver_reboot_timeout:
        description: Seconds to wait for the host after a reboot. An eight-GPU server can take ten minutes.
        type: int
        default: 1200
      driver_repository:
        description: NVIDIA's package repositories, or a mirror of them.
        type: str
        default: https://developer.download.nvidia.com/compute/cuda/repos
      driver_lock_timeout:
        description: Seconds to wait for apt's lock, which unattended upgrades hold after a first boot.
        type: int
        default: 900
      driver_fabric_timeout:
        description: Seconds to wait for the GPUs to join the NVLink fabric.
        type: int
        default: 180
