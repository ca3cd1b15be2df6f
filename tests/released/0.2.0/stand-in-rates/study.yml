workload:
  input_len: 64
  output_len: 32
min_duration_s: 3
rate:
- 10
- 20
- 60
objective:
  p95_ttft_ms: 500
gpus: 1
prices:
  rtx5090: 0.65
models:
- Qwen/Qwen2.5-7B-Instruct
