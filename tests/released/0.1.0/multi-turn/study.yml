workload:
  kind: multi-turn
  turns: 3
  prefix_len: 128
  input_len: 100
  output_len: 16
  think_time_s: 0.2
concurrency: 4
waves: 3
min_duration_s: 0
models:
- rentbench/tiny-2-layers
