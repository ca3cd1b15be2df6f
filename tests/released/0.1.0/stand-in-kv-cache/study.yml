workload:
  kind: multi-turn
  turns: 2
  input_len: 64
  output_len: 16
concurrency: 4
min_duration_s: 0
gpus: 2
kv_memory_gb: 0.01
variants:
  no-cache: {}
  host-memory:
    kv_cache: host
models:
- Qwen/Qwen2.5-7B-Instruct
