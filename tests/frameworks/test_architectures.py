"""Tiny models of architectures that need rarer operators, compiled and held against eager."""

import pytest
import torch

import ttrt

transformers = pytest.importorskip("transformers")

DECODER = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
    "eos_token_id": 1,
    "use_cache": False,
}
BLOCKS = {
    "kernel_sizes": [3, 5],
    "in_channels": [32, 16],
    "out_channels": [16, 24],
    "strides": [1, 2],
    "num_block_repeats": [1, 1],
    "expand_ratios": [1, 2],
    "width_coefficient": 1.0,
    "depth_coefficient": 1.0,
    "hidden_dim": 1280,
    "initializer_range": 0.3,
}
SETTINGS = {
    "MixtralForCausalLM": DECODER | {"num_local_experts": 4},
    "Qwen3MoeForCausalLM": DECODER | {"num_experts": 4, "moe_intermediate_size": 16},
    "OlmoeForCausalLM": DECODER | {"num_experts": 4},
    "EfficientNetForImageClassification": BLOCKS,
    "SwinForImageClassification": {
        "image_size": 32,
        "embed_dim": 8,
        "depths": [2, 1],
        "num_heads": [1, 2],
        "window_size": 4,
    },
}


@pytest.mark.parametrize("name", SETTINGS)
def test_the_logits_agree_with_eager(name):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    module = kind(kind.config_class(**SETTINGS[name])).eval()
    example, x = torch.randint(50, (2, 2, 9)) if "LM" in name else torch.randn(2, 1, 3, 32, 32)
    found, expected = ttrt.compile(module, example)(x).logits, module(x).logits.detach()
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * float(expected.abs().max()))
