"""The runtime's calls into torch that no release promises to keep. Each has a test of its own."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from ttrt.tensor.one_call import one_call
from ttrt.tensor.shards import Shard


def without_autograd() -> AbstractContextManager[Any]:
    """Skips even the bookkeeping that `no_grad` does, which is a tenth of a small op's time."""
    return torch._C._AutoDispatchBelowADInplaceOrView()


def as_plain_tensors() -> AbstractContextManager[Any]:
    """Within it, a subclass's `__torch_function__` is not called."""
    guard: AbstractContextManager[Any] = torch._C.DisableTorchFunctionSubclass()
    return guard


def has_avx512_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


@one_call
def onednn_linear(a: Shard, weight: Shard, bias: Shard | None) -> Shard:
    """`a @ weight.T + bias`."""
    product: Shard = torch.ops.mkldnn._linear_pointwise.default(a, weight, bias, "none", [], "")
    return product


Geometry = tuple[Sequence[int], Sequence[int], Sequence[int], int]
"""A convolution's padding, stride, dilation and groups."""


@one_call
def onednn_reorder(weight: Shard, geometry: Geometry, input_shape: Sequence[int]) -> Shard:
    """The weight of a convolution, in the blocks that oneDNN's kernel reads."""
    blocks: Shard = torch.ops.mkldnn._reorder_convolution_weight.default(
        weight, *geometry, input_shape
    )
    return blocks


@one_call
def onednn_convolve(input: Shard, blocks: Shard, bias: Shard | None, geometry: Geometry) -> Shard:
    planes: Shard = torch.ops.mkldnn._convolution_pointwise.default(
        input, blocks, bias, *geometry, "none", [], ""
    )
    return planes
