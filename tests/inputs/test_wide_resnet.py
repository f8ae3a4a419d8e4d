"""tt-xla's own Wide ResNet-50, given its weights by name, against the network in PyTorch."""

import os
import re

import pytest
import torch
from torch.nn import functional

import ttrt
from ttrt.ir.ports import input_ports

FIELD = os.environ.get("TTRT_FIELD")


def random_weight(name, shape, generator):
    noise = torch.randn(shape, generator=generator)
    if name == "args_0":
        return noise
    if len(shape) > 1:
        return noise / noise[0].numel() ** 0.5
    return noise / 10 + name.endswith(("weight", "running_var"))


def network(weights):
    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}_weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(x, *(weights[f"{norm}_{part}"] for part in parts))

    x = functional.max_pool2d(layer(weights["args_0"], "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            at, stride = f"layer{stage}_{block}", 2 if stage > 1 and block == 0 else 1
            y = layer(x, f"{at}_conv1", f"{at}_bn1").relu()
            y = layer(y, f"{at}_conv2", f"{at}_bn2", stride).relu()
            y = layer(y, f"{at}_conv3", f"{at}_bn3")
            x = layer(x, f"{at}_downsample_0", f"{at}_downsample_1", stride) if block == 0 else x
            x = (x + y).relu()
    return functional.linear(x.mean((2, 3)), weights["fc_weight"], weights["fc_bias"])


@pytest.mark.skipif(not FIELD, reason="set TTRT_FIELD to binaries that are not in the repository")
def test_it_agrees_with_pytorch():
    binary = ttrt.load(f"{FIELD}/binaries/wide_resnet50.ttnn")
    generator = torch.Generator().manual_seed(0)
    inputs = {
        port.name: random_weight(port.name, port.type.shape, generator).bfloat16()
        for port in input_ports(binary.programs[0])
    }
    (logits,) = ttrt.open_mesh().submit(binary, inputs)
    wanted = network(
        {re.sub("_+", "_", name.split("self___")[-1]): w.float() for name, w in inputs.items()}
    )
    assert (logits.to_torch() - wanted).norm() < 0.01 * wanted.norm()
