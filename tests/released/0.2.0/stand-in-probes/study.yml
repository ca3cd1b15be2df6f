workload:
  input_len: 64
  output_len: 128
layout: search
concurrency: auto
min_duration_s: 3
gpus: 2
expert_parallel: false
server_args:
  --max-num-seqs: 32
models:
- Qwen/Qwen2.5-7B-Instruct
