---
vllm_version: 0.35.0
vllm_device: cuda
vllm_cpu_wheel: ""
vllm_rust_client: true
vllm_kernels: true
