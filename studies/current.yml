---
# Models that are widely served in 2026, each in the layout that the planner expects to be best. Add --tune to search.
workload: {input_len: 1000, output_len: 1000}
layout: auto

models:
  # A hybrid model: three layers in four are recurrent. The family compares its two builds by cost and perplexity.
  - id: Qwen/Qwen3.6-27B-FP8
    family: Qwen3.6-27B
    server_args: --language-model-only

  # This build also asks for an FP8 KV cache. Its four-bit weights need no Blackwell GPU.
  - id: nvidia/Qwen3.6-27B-NVFP4
    family: Qwen3.6-27B
    server_args: --language-model-only

  - id: openai/gpt-oss-120b # MXFP4 experts, and a sliding window in every other layer

  - id: MiniMaxAI/MiniMax-M2.7 # FP8 experts; it needs four GPUs of 80 GB
