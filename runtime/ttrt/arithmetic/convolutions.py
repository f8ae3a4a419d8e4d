"""The fastest way to convolve on this CPU."""

from collections.abc import Sequence

import torch

from ttrt.tensor.shards import Shard
from ttrt.tensor.torch_private import onednn_convolve, onednn_reorder

Sizes = int | Sequence[int]

_BY_RANK = {3: torch.conv1d, 4: torch.conv2d, 5: torch.conv3d}
_LARGE_WEIGHT = 1 << 17  # Elements. Reordering a smaller one costs little beside the products.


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
    is_large = input.dim() == 4 and input.numel() and weight.numel() >= _LARGE_WEIGHT
    dtypes = {operand.dtype for operand in (input, weight, bias) if operand is not None}
    if not (is_large and dtypes == {torch.float32} and torch.backends.mkldnn.is_available()):
        return _BY_RANK[input.dim()](input, weight, bias, stride, padding, dilation, groups)
    geometry = _pair(padding), _pair(stride), _pair(dilation), groups
    blocks = onednn_reorder(weight, geometry, input.shape)
    return onednn_convolve(input, blocks, bias if bias is None else bias.contiguous(), geometry)


def _pair(sizes: Sizes) -> Sequence[int]:
    return (sizes, sizes) if isinstance(sizes, int) else sizes
