"""The translation of PyTorch's operators, run by XLA and held against eager PyTorch."""

import pytest
import torch
from torch.nn import functional as F

from support import normal
from ttrt.frameworks.torch_model import TorchModel
from ttrt.stablehlo import xla
from ttrt.stablehlo.program import Source

X, Y = (torch.from_numpy(normal(2, 4, 6, 6, seed=seed)) for seed in (0, 1))
IDS = torch.tensor([3, 0, 2], dtype=torch.int32)


def pointwise(x, y, ids):
    return [
        *(torch.add(x, y, alpha=2), 1 - x, x / y, x**3, 2**x, x.fmod(y), x % y, x.round()),
        *(x.div(y, rounding_mode="floor"), (ids - 2).div(2, rounding_mode="trunc"), ids / 2),
        *(ids << 2, (ids - 2) % 3, x.clamp(min=y), torch.where(x > y, x, 0.5), ids >= 2),
        *(F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.leaky_relu(x), F.hardtanh(x)),
    ]


def movement(x, y, ids):
    rows = ids.long()
    return [
        *(x.permute(3, 0, 2, 1), x[:, 1:, ::2, -1], torch.cat([x, y], -2), x.flip(1, 3)),
        *(x.repeat(1, 2, 1, 1), x.split(4, 2)[1], F.pad(x, (1, -1, 2, 0), value=3), x.tril()),
        *(x.roll(2, 3), x.unfold(2, 3, 2), x[:, rows], x.index_select(3, rows)),
        x.gather(3, y.argmax(3, keepdim=True)),
        x.scatter_add(1, y.argmax(1, keepdim=True), y),
        x.index_copy(2, rows, y[:, :, :3]),
        torch.ones(2, 4, 6, 6).index_copy(2, rows, y[:, :, :3]),
        F.embedding(rows, x[0, 0]),
    ]


def reductions(x, y, ids):
    return [
        *(x.sum((1, 3)), x.mean(), x.amax(2, keepdim=True), x.var(1), x.prod(0), (x > 1).any(1)),
        *(x.cumsum(2), *x.min(3), *x.cummax(1), *x.sort(2, descending=True), *x.topk(2, 1)),
        *(x.softmax(1), x.log_softmax(-1), ids.sum()),
    ]


def networks(x, y, ids):
    scale, shift = y[0, :, 0, 0], y[1, :, 0, 0]
    return [
        *(x @ y, F.linear(x, y[0, 0], y[1, 0, 0]), F.layer_norm(x, [6, 6], y[0, 0], y[1, 0])),
        *(F.group_norm(x, 2, scale, shift), F.batch_norm(x, shift, scale.abs(), scale, shift)),
        F.conv2d(x, y[:, :2, :3, :2], shift[:2], (2, 1), 1, (1, 2), groups=2),
        F.conv_transpose2d(x, y.transpose(0, 1)[..., :3, :3], None, 2, 1, 1, groups=2),
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (4, 1)),
        F.scaled_dot_product_attention(x, y[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(x, y, y, y > 0.8, scale=0.3),
    ]


@pytest.mark.parametrize("function", [pointwise, movement, reductions, networks])
def test_the_stablehlo_computes_what_pytorch_does(function):
    text = TorchModel(function, (X, Y, IDS), {}, ["x", "y", "ids"]).text
    found = xla.run(Source(text).whole, [X, Y, IDS])
    for at, (ours, theirs) in enumerate(zip(found, function(X, Y, IDS), strict=True)):
        message = f"result {at}: {{}}".format
        torch.testing.assert_close(ours.to(theirs.dtype), theirs, rtol=1e-4, atol=1e-5, msg=message)
