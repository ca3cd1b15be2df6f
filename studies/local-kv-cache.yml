---
# A shared KV cache against none, on this computer. The CPU's connector can match only identical prompts.
# Each replica's own cache holds about half of them, so the store has something to give.
workload: {kind: repeated-prefix, prefixes: 8, prefix_len: 3000, input_len: 0, output_len: 4}
concurrency: 1 # this connector can read a file that another replica is still writing
num_prompts: 64
repeats: 3
server_args:
  --kv-cache-memory-bytes: 26214400
  --no-enable-chunked-prefill: true # the connector needs this, so the baseline gets it too

variants:
  no-cache: {kv_cache: none}
  shared-folder: {kv_cache: folder}

models:
  - rentbench/tiny-2-layers
