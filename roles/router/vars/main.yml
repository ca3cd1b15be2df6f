---
# The package nixl asks for the builds for CUDA 12 and 13, and needs only one. That for 12 also runs without a GPU.
__router_nixl_builds: {cuda: nixl-cu13, cpu: nixl-cu12}
__router_nixl_version: 1.5.2
