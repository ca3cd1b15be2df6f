workload:
  kind: file
  path: trace.jsonl
  block_tokens: 128
gpus: 1
prices:
  cpu: 0.08
objective:
  p95_ttft_ms: 5000
rate: recorded
models:
- rentbench/tiny-2-layers
