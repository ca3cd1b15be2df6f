---
# Two tiny models with random weights show a sweep in minutes, on this computer. Their figures say nothing about GPUs.
workload: {input_len: 128, output_len: 64}
concurrency: [4, 32]
min_duration_s: 8

models:
  - rentbench/tiny-2-layers
  - rentbench/tiny-4-layers
