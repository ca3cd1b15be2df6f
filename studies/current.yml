---
# Models that are widely served in 2026, each in the layout that the planner expects to be best. Add --tune to search.
# A family ranks its FP8 and NVFP4 builds together, with their perplexity. Both NVFP4 builds also have an FP8 KV cache.
# FP4 weights load on Ampere and later GPUs. Only Blackwell also computes in four bits.
workload: {input_len: 1000, output_len: 1000}
layout: auto

models:
  # A hybrid model: three layers in four are recurrent. Its NVFP4 build computes in 8 and 16 bits on every GPU.
  - {id: Qwen/Qwen3.6-27B-FP8, family: Qwen3.6-27B, server_args: --language-model-only}
  - {id: nvidia/Qwen3.6-27B-NVFP4, family: Qwen3.6-27B, server_args: --language-model-only}

  # Experts in MXFP4, and a sliding window in every other layer
  - openai/gpt-oss-120b

  # 230 billion weights, most of them in experts. In FP8 it needs four GPUs of 80 GB.
  - {id: MiniMaxAI/MiniMax-M2.7, family: MiniMax-M2.7}
  - {id: nvidia/MiniMax-M2.7-NVFP4, family: MiniMax-M2.7}
