---
# The catalogue. The planner reads the catalogue_* variables itself, and ranks them below the study and the inventory.
# You can add your own variables, such as rentbench_price, to these files. docs/hosts.md gives their precedence.
#
# Sizes are from the download logs of CloudRift's studies or from published lists of files, and shapes from the models'
# configs. The parts under `weights` are counted from the shapes, as they are for a model from the Hub. `pattern` gives
# each layer's place in `kinds`, and is repeated `pattern_repeats` times. The GPUs' prices are from CloudRift's studies,
# and docs/planning.md gives the sources of their other figures.
catalogue_models:
  cpatonn/GLM-4.5-Air-AWQ-4bit:
    aliases: [cyankiwi/GLM-4.5-Air-AWQ-4bit]
    size_gb: 63.4
    context: 131072
    layers: 46
    heads: 96
    kv_heads: 8
    head_dim: 128
    expert_width: 1408
    experts: 128
    active_share: 0.11
    group_size: 32
    width: 4096
    ffn_width: 10944
    vocabulary: 151552
    experts_per_token: 8
    weights:
      embedding_gb: 1.242
      expert_gb: 57.72
      expert_layers: 45
      unsplit_gb: 0.047
      bytes_each: 0.53
      active_billions: 12.8
  QuantTrio/Qwen3-Coder-480B-A35B-Instruct-AWQ:
    size_gb: 252.3
    context: 262144
    layers: 62
    heads: 96
    kv_heads: 8
    head_dim: 128
    expert_width: 2560
    experts: 160
    active_share: 0.07
    group_size: 128
    width: 6144
    ffn_width: 8192
    vocabulary: 151936
    experts_per_token: 8
    weights:
      embedding_gb: 1.867
      expert_gb: 243.06
      expert_layers: 62
      unsplit_gb: 0.122
      bytes_each: 0.53
      active_billions: 34.5
  zai-org/GLM-4.6-FP8:
    size_gb: 361.3
    context: 202752
    layers: 92
    heads: 96
    kv_heads: 8
    head_dim: 128
    expert_width: 1536
    experts: 160
    active_share: 0.09
    width: 5120
    ffn_width: 12288
    vocabulary: 151552
    experts_per_token: 8
    weights:
      embedding_gb: 1.552
      expert_gb: 335.96
      expert_layers: 89
      unsplit_gb: 0.146
      unused_gb: 6.88
      draft_layers: 1
      bytes_each: 1
      active_billions: 32.8
  QuantTrio/Qwen3-Coder-30B-A3B-Instruct-AWQ:
    size_gb: 16.8
    context: 262144
    layers: 48
    heads: 32
    kv_heads: 4
    head_dim: 128
    expert_width: 768
    experts: 128
    active_share: 0.11
    group_size: 128
    width: 2048
    ffn_width: 6144
    vocabulary: 151936
    experts_per_token: 8
    weights:
      embedding_gb: 0.622
      expert_gb: 15.05
      expert_layers: 48
      unsplit_gb: 0.025
      bytes_each: 0.53
      active_billions: 3.0
  ibnzterrell/Meta-Llama-3.3-70B-Instruct-AWQ-INT4:
    size_gb: 39.8
    context: 131072
    layers: 80
    heads: 64
    kv_heads: 8
    head_dim: 128
    width: 8192
    ffn_width: 28672
    vocabulary: 128256
    weights:
      embedding_gb: 2.101
      bytes_each: 0.53
      active_billions: 69.5
  Qwen/Qwen2.5-7B-Instruct:
    size_gb: 15.2
    layers: 28
    heads: 28
    kv_heads: 4
    head_dim: 128
    context: 32768
    width: 3584
    ffn_width: 18944
    vocabulary: 152064
    weights:
      embedding_gb: 1.09
      active_billions: 7.1
  deepseek-ai/DeepSeek-R1:
    size_gb: 688.6
    context: 163840
    layers: 61
    heads: 128
    kv_heads: 1
    head_dim: 288
    expert_width: 2048
    experts: 256
    active_share: 0.03125
    width: 7168
    ffn_width: 18432
    vocabulary: 129280
    experts_per_token: 8
    kinds:
      - attention: {kv_heads: 1, head_values: 576, latent: true}
    pattern: [0]
    pattern_repeats: 61
    weights:
      embedding_gb: 1.853
      expert_gb: 654.294
      expert_layers: 58
      unsplit_gb: 1.136
      unused_gb: 15.229
      draft_layers: 1
      bytes_each: 1
      active_billions: 36.518
  Qwen/Qwen3.6-27B-FP8:
    size_gb: 30.9
    context: 262144
    layers: 16
    heads: 24
    kv_heads: 4
    head_dim: 256
    width: 5120
    ffn_width: 17408
    vocabulary: 248320
    has_text_section: true
    has_vision: true
    kinds:
      - recurrence: {state_values: 786432, state_value_bytes: 4, convolution_values: 30720}
      - attention: {kv_heads: 4, head_values: 512}
    pattern: [0, 0, 0, 1]
    pattern_repeats: 16
    weights:
      embedding_gb: 2.543
      bytes_each: 1
      active_billions: 25.598
      draft_layers: 1
  nvidia/Qwen3.6-27B-NVFP4: # its feed-forward weights have four bits, and the others eight
    size_gb: 21.9
    context: 262144
    layers: 16
    heads: 24
    kv_heads: 4
    head_dim: 256
    group_size: 16
    kv_dtype: fp8
    width: 5120
    ffn_width: 17408
    vocabulary: 248320
    has_text_section: true
    has_vision: true
    kinds:
      - recurrence: {state_values: 786432, state_value_bytes: 4, convolution_values: 30720}
      - attention: {kv_heads: 4, head_values: 512}
    pattern: [0, 0, 0, 1]
    pattern_repeats: 16
    weights:
      embedding_gb: 2.543
      bytes_each: 1
      active_billions: 25.598
      draft_layers: 1
  openai/gpt-oss-120b:
    size_gb: 65.2
    context: 131072
    layers: 18
    heads: 64
    kv_heads: 8
    head_dim: 64
    expert_width: 2880
    experts: 128
    active_share: 0.03125
    width: 2880
    ffn_width: 2880
    vocabulary: 201088
    experts_per_token: 4
    kinds:
      - attention: {kv_heads: 8, head_values: 128, window: 128}
      - attention: {kv_heads: 8, head_values: 128}
    pattern: [0, 1]
    pattern_repeats: 18
    weights:
      embedding_gb: 1.158
      expert_gb: 60.946
      expert_layers: 36
      unsplit_gb: 0.027
      bytes_each: 0.53125
      mxfp4: true
      active_billions: 5.118
  MiniMaxAI/MiniMax-M2.7:
    size_gb: 230.1
    context: 204800
    layers: 62
    heads: 48
    kv_heads: 8
    head_dim: 128
    expert_width: 1536
    experts: 256
    active_share: 0.03125
    group_size: 128 # its blocks. TP8 would cut them, and vLLM 0.35 has no kernel for that on an A100.
    width: 3072
    ffn_width: 1536
    vocabulary: 200064
    experts_per_token: 8
    kinds:
      - attention: {kv_heads: 8, head_values: 256}
    pattern: [0]
    pattern_repeats: 62
    weights:
      embedding_gb: 1.229
      expert_gb: 224.814
      expert_layers: 62
      unsplit_gb: 0.098
      bytes_each: 1
      active_billions: 10.366
  nvidia/MiniMax-M2.7-NVFP4:
    size_gb: 139.9
    context: 196608
    layers: 62
    heads: 48
    kv_heads: 8
    head_dim: 128
    expert_width: 1536
    experts: 256
    active_share: 0.03125
    group_size: 16
    kv_dtype: fp8
    width: 3072
    ffn_width: 1536
    vocabulary: 200064
    experts_per_token: 8
    kinds:
      - attention: {kv_heads: 8, head_values: 256}
    pattern: [0]
    pattern_repeats: 62
    weights:
      embedding_gb: 1.229
      expert_gb: 131.298
      expert_layers: 62
      unsplit_gb: 0.098
      bytes_each: 0.53125
      nvfp4: true
      active_billions: 10.366
  # Llamas with random weights, which are made on the host and need no download.
  rentbench/tiny-2-layers:
    generated: true
    size_gb: 0.006
    layers: 2
    heads: 2
    kv_heads: 2
    head_dim: 64
    context: 8192
    vocabulary: 4096
  rentbench/tiny-4-layers:
    generated: true
    size_gb: 0.008
    layers: 4
    heads: 2
    kv_heads: 2
    head_dim: 64
    context: 8192
    vocabulary: 4096
