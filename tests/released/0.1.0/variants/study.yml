workload:
  kind: repeated-prefix
  prefix_len: 1000
  input_len: 0
  output_len: 4
concurrency: 1
num_prompts: 8
repeats: 2
variants:
  no-cache: {}
  shared-folder:
    kv_cache: folder
models:
- rentbench/tiny-2-layers
