workload:
  input_len: 64
  output_len: 32
min_duration_s: 2
concurrency:
- 4
- 8
nodes: 2
prices:
  rtx5090: 0.65
models:
- Qwen/Qwen2.5-7B-Instruct
