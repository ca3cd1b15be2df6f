workload:
  input_len: 64
  output_len: 32
min_duration_s: 2
concurrency:
- 8
gpus: 2
server_args:
  --attention-backend: FLASH_ATTN
prices:
  rtx5090: 0.65
  h100: 1.91
models:
- id: Qwen/Qwen2.5-7B-Instruct
  per_gpu:
    rtx5090:
      prefill:
        gpu: h100
        gpus: 1
