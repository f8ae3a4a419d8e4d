"""A convolution is a matmul of patches and weights."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch.nn import functional

from ttrt.card.ops.convolution import InnerBlocks
from ttrt.card.tensix.core import Core, truncated
from ttrt.card.tensix.matmul import quick_sums
from ttrt.ir.types import DType, round_up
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


def _in_blocks(values: Shard, blocks: InnerBlocks) -> Iterator[Shard]:
    """[groups, rows, taps, channels] as blocks of [groups, rows, inner], in the kernel's order."""
    for taps in torch.split(values, blocks.taps, -2):
        for block in torch.split(taps, blocks.channels, -1):
            spare = blocks.channels - block.shape[-1]
            yield (functional.pad(block, (0, spare)) if spare else block).flatten(-2)


def _product(
    core: Core, patches: Shard, weight: Shard, bias: Shard | None, blocks: InnerBlocks, dtype: DType
) -> Shard:
    """Between blocks, sums are stored in the result's dtype and read back as an operand is."""
    pairs = list(zip(_in_blocks(patches, blocks), _in_blocks(weight, blocks), strict=True))
    by_packer = len(pairs) - (bias is None) if core.packer_sums else 0
    stored = DType.FLOAT32 if core.wide and by_packer > 1 else dtype
    dst = None
    for number, (left, right) in enumerate(pairs):
        held = None if dst is None else core.pack(dst, stored)
        if held is not None and not 1 < by_packer > number:
            dst = quick_sums(core, left, right.mT, truncated(held, 10))
        else:
            dst = quick_sums(core, left, right.mT, None)
            dst = dst if held is None else held + core.pack(dst, stored)
    assert dst is not None
    return dst if bias is None else core.add(core.pack(dst, stored), bias)


def convolve(
    core: Core,
    padded: Shard,
    weight: Shard,
    bias: Shard | None,
    steps: tuple[Sequence[int], Sequence[int]],
    blocks: InnerBlocks,
    dtype: DType,
) -> Shard:
    """`steps` is the stride and dilation. Operands and result are in torch's order."""
    outputs, channels, *kernel = weight.shape
    groups, axes = padded.shape[1] // channels, len(kernel)
    patches = _patches(padded, kernel, *steps)
    if groups > 1:  # The chip spreads grouped weights over all channels, so no step sums two taps.
        blocks = InnerBlocks(
            channels if core.wide else round_up(channels, _SUMMED_AT_ONCE), blocks.taps
        )
    matrix = torch.unflatten(weight.flatten(2).mT, 0, (groups, -1))
    bias = None if bias is None else bias.reshape(groups, 1, -1)
    per_line = patches[:, :1].numel()
    parts = []
    for lines in torch.split(patches, max(_PATCH_ELEMENTS // max(per_line, 1), 1), 1):
        rows = lines.reshape(-1, math.prod(kernel), groups, channels).movedim(2, 0)
        sums = _product(core, rows, matrix, bias, blocks, dtype)
        parts.append(sums.movedim(0, 1).reshape(*lines.shape[: 1 + axes], outputs))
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
