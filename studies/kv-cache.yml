---
# What a KV cache beyond the GPU's memory buys on RTX 4090 and 5090 machines, after CloudRift's study of August 2025.
# The conversations that are open at once outgrow the GPUs' own cache; otherwise there would be nothing to gain.
workload: {kind: multi-turn, turns: 6, prefix_len: 1000, input_len: 2000, output_len: 100, think_time_s: 5}
waves: 2

# Turns go to any replica, which favours the shared folder. To keep each conversation on one:
# routing: sticky

# A folder on this machine shares the cache among its replicas. For network storage, name an export:
# kv_folder: /mnt/kv-cache
# kv_nfs: nas.example:/kv-cache

variants: # the first is the one that the others are compared with
  no-cache: {kv_cache: none}
  host-memory: {kv_cache: host}
  shared-folder: {kv_cache: folder}
  cache-aware: {routing: cache-aware} # no store; each turn goes to the replica that has its earlier turns

models:
  - id: Qwen/Qwen2.5-7B-Instruct
    concurrency: 96

  - id: ibnzterrell/Meta-Llama-3.3-70B-Instruct-AWQ-INT4
    pp: 2
    concurrency: 24
    server_args: {--kv-cache-dtype: fp8}
    per_gpu:
      rtx4090: {pp: 4} # two of them would hold the weights, and about one conversation
