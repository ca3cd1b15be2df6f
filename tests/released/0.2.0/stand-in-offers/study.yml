workload:
  input_len: 64
  output_len: 32
min_duration_s: 2
concurrency:
- 8
repeats: 2
gpus: 2
prices:
  rtx5090@acme: 0.65
  rtx5090@spot: 0.4
  rtx5090@ours:
    purchase_usd: 3500
    years: 3
    watts: 700
    usd_per_kwh: 0.15
models:
- Qwen/Qwen2.5-7B-Instruct
