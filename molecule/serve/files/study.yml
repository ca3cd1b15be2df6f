---
workload: { input_len: 64, output_len: 32 }
concurrency: [8]
gpus: 4
tp: 2
models: [rentbench/tiny-2-layers]
