workload:
  input_len: 64
  output_len: 16
sanity_check: false
prices:
  cpu: 0.08
models:
- id: production
  concurrency:
  - 2
  - 4
- id: production
  workload:
    input_len:
      min: 32
      max: 96
  rate:
  - 2
  - 4
  num_prompts: 12
