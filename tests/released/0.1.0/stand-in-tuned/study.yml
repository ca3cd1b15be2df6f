workload:
  input_len: 64
  output_len: 32
min_duration_s: 0
waves: 2
gpus: 2
models:
- Qwen/Qwen2.5-7B-Instruct
