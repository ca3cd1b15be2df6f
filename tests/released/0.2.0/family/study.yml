workload:
  input_len: 32
  output_len: 8
concurrency: 2
waves: 2
min_duration_s: 0
gpus: 1
prices:
  cpu: 0.08
models:
- id: HuggingFaceTB/SmolLM2-135M-Instruct
  family: SmolLM2
- id: /home/renter/SmolLM2-rounded
  family: SmolLM2
