"""The fastest way to convolve on this CPU."""

from collections.abc import Sequence

import torch

from ttrt.arithmetic import products
from ttrt.tensor.shards import Shard
from ttrt.tensor.torch_private import onednn_convolve, onednn_reorder

Sizes = int | Sequence[int]

_BY_RANK = {3: torch.conv1d, 4: torch.conv2d, 5: torch.conv3d}
_LEAST_PRODUCTS = 1 << 23  # At a stride of one. Fewer are left to torch.


def convolve(
    input: Shard,
    weight: Shard,
    bias: Shard | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> Shard:
    """torch would reorder the weight within its call. Apart, a fused tape can keep the result."""
    if weight.shape[2:] == (1, 1) and groups == 1 and not any(_pair(padding)):
        down, across = _pair(stride)
        points, matrix = input[:, :, ::down, ::across].movedim(1, -1), weight.flatten(1).t()
        if products.suits_panels(points, matrix):  # It needs no copy of the weight.
            return products.multiply(points, matrix, bias, torch.float32).movedim(-1, 1)
    is_large = (
        input.dim() == 4 and weight.numel() * input.numel() > _LEAST_PRODUCTS * input.shape[1]
    )
    dtypes = {operand.dtype for operand in (input, weight, bias) if operand is not None}
    if not (is_large and dtypes == {torch.float32} and torch.backends.mkldnn.is_available()):
        return _BY_RANK[input.dim()](input, weight, bias, stride, padding, dilation, groups)
    geometry = _pair(padding), _pair(stride), _pair(dilation), groups
    blocks = onednn_reorder(weight, geometry, input.shape)
    return onednn_convolve(input, blocks, bias if bias is None else bias.contiguous(), geometry)


def _pair(sizes: Sizes) -> Sequence[int]:
    return (sizes, sizes) if isinstance(sizes, int) else sizes
