"""Tiny models of other architectures than the catalogue's, as folders that real vLLM serves with random weights."""

import json

from rentbench.plugins.agent.host import tiny_model

_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
CONFIGS = {
    "moe": {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe", "num_hidden_layers": 2, **_EXPERTS},
    # Five windowed layers beside two full ones, so that vLLM pads a group.
    "sliding": {
        "architectures": ["Gemma3ForCausalLM"],
        "model_type": "gemma3_text",
        "num_hidden_layers": 7,
        "sliding_window": 256,
        "sliding_window_pattern": 3,
    },
    "hybrid": {
        "architectures": ["Qwen3NextForCausalLM"],
        "model_type": "qwen3_next",
        "num_hidden_layers": 4,
        "full_attention_interval": 4,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_conv_kernel_dim": 4,
        "shared_expert_intermediate_size": 128,
        **_EXPERTS,
    },
}


def write(folder, kind):
    """Returns the model's folder, which is its id in a study."""
    files, model = tiny_model.files(layers=2, heads=2, head_dim=64, context=8192), folder / f"tiny-{kind}"
    files["config.json"] |= {"head_dim": 64, **CONFIGS[kind]}
    model.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (model / name).write_text(json.dumps(content))
    return str(model)
