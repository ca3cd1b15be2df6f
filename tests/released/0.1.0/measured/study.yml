workload:
  input_len: 128
  output_len: 32
concurrency:
- 4
- 16
min_duration_s: 2
repeats: 2
objective:
  p99_ttft_ms: 400
prices:
  cpu: 0.08
models:
- rentbench/tiny-2-layers
