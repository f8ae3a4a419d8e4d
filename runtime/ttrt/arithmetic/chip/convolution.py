"""A convolution is a matmul of patches and weights."""

import math
from collections.abc import Sequence

import torch
from torch.nn import functional

from ttrt.arithmetic.chip.core import Core
from ttrt.arithmetic.chip.matmul import quick_product
from ttrt.ir.types import TILE, DType, ceil_div
from ttrt.tensor.shards import Shard

_SUMMED_AT_ONCE = 16  # Channels in one step of the accumulator.
_PATCH_ELEMENTS = 1 << 24  # At a time, so that memory does not grow with the kernel's size.


def _patches(
    input: Shard, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Shard:
    """A view, shaped [batch, *positions, *kernel, channels]."""
    for axis, (size, step, gap) in enumerate(zip(kernel, stride, dilation, strict=True), 2):
        input = input.unfold(axis, (size - 1) * gap + 1, step)[..., ::gap]
    return input.movedim(1, -1)


def _by_group(values: Shard, groups: int, spare: int) -> Shard:
    """[..., taps, channels] as [groups, rows, inner], with `spare` zeros after each tap."""
    split = torch.unflatten(values, -1, (groups, -1)).movedim(-2, 0)
    return (functional.pad(split, (0, spare)) if spare else split).flatten(-2).flatten(1, -2)


def convolve(
    core: Core,
    input: Shard,
    weight: Shard,
    bias: Shard | None,
    steps: tuple[Sequence[int], Sequence[int], Sequence[int]],
    groups: int,
    dtype: DType,
) -> Shard:
    """`steps` is the stride, padding and dilation. Operands and result are in torch's order."""
    (stride, padding, dilation), (outputs, channels, *kernel) = steps, weight.shape
    padded = functional.pad(input, [side for both in reversed(padding) for side in (both, both)])
    patches = _patches(padded, kernel, stride, dilation)
    # The chip spreads grouped weights over all channels, so no step sums two taps of a group.
    spare = -channels % _SUMMED_AT_ONCE if groups > 1 and not core.wide else 0
    matrix = _by_group(weight.movedim(1, -1).flatten(1, -2), 1, spare)[0]
    matrix = torch.unflatten(matrix, 0, (groups, -1)).mT
    bias = None if bias is None else bias.reshape(groups, 1, -1)
    block = ceil_div(ceil_div(matrix.shape[1], TILE), kernel[0])

    per_line = (
        math.prod((len(patches), *patches.shape[2 : 1 + len(kernel)])) * groups * matrix.shape[1]
    )
    parts = []
    for lines in torch.split(patches, max(_PATCH_ELEMENTS // max(per_line, 1), 1), 1):
        rows = _by_group(lines.flatten(1 + len(kernel), -2), groups, spare)
        sums = quick_product(core, rows, matrix, bias, dtype, block)
        parts.append(sums.movedim(0, 1).reshape(*lines.shape[: 1 + len(kernel)], outputs))
    return torch.cat(parts, 1).movedim(-1, 1)


def as_convolution(
    input: Shard,
    weight: Shard,
    steps: tuple[Sequence[int], Sequence[int], Sequence[int]],
    groups: int,
) -> tuple[Shard, Shard]:
    """The input and weight of the plain 2-D convolution that equals a transposed one."""
    (down, across), padding, dilation = steps
    batch, channels, height, width = input.shape
    spread = input.new_zeros(batch, channels, (height - 1) * down + 1, (width - 1) * across + 1)
    spread[..., ::down, ::across] = input
    sides = [
        (k - 1) * gap - crop
        for k, gap, crop in zip(weight.shape[2:], dilation, padding, strict=True)
    ]
    flipped = torch.unflatten(weight.flip(2, 3), 0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    return functional.pad(spread, (sides[1], sides[1], sides[0], sides[0])), flipped
