---
# DeepSeek-R1 does not fit eight H100s. Are two such machines cheaper for each token than one with eight H200s?
# It needs two H100 hosts on one private network, and one H200 host.
workload: {input_len: 1000, output_len: 1000}
concurrency: [64, 256, 512]
tp: 8

per_gpu:
  h100: {nodes: 2}

models:
  - deepseek-ai/DeepSeek-R1
