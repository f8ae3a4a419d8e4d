"""Pools and upsampling. Activations have their channels last."""

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Arithmetic
from ttrt.errors import UnsupportedError
from ttrt.ir.program import Op
from ttrt.ir.windows import Window, padding_sides, windows
from ttrt.ops.channels_first import as_planes, as_result, padded
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.shards import Shard


def _covered(
    planes: Shard, axes: list[Window], ceil_mode: bool, fill: float, result: Result
) -> Shard:
    """`planes`, padded until every window lies within them."""
    ends = [axis.reach(axis.count(ceil_mode)) - axis.before - axis.size for axis in axes]
    sides = [(axis.before, max(end, 0)) for axis, end in zip(axes, ends, strict=True)]
    return padded(planes, sides, result, fill)


def _divisors(axis: Window, ceil_mode: bool, count_include_pad: bool) -> Shard:
    """How many elements each window averages. What overhangs the padding never counts."""
    low, high = (-axis.before, axis.size + axis.after) if count_include_pad else (0, axis.size)
    starts = torch.arange(axis.count(ceil_mode)) * axis.stride - axis.before
    return (starts + axis.kernel).clamp(low, high) - starts.clamp(low, high)


@op("avg_pool2d")
def avg_pool2d(
    input: Shard,
    batch_size: int,
    input_height: int,
    input_width: int,
    channels: int,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    count_include_pad: bool,
    ceil_mode: bool,
    op: Op,
    result: Result,
) -> Shard:
    if set(dilation) != {1}:
        raise UnsupportedError(f"dilation {dilation} is not supported: a card would ignore it")
    sizes = [input_height, input_width]
    axes = windows(sizes, kernel_size, stride, dilation, padding_sides(op.name, padding))
    planes = _covered(as_planes(input, batch_size, sizes, channels), axes, ceil_mode, 0, result)
    sums = functional.avg_pool2d(planes, kernel_size, stride, divisor_override=1)
    rows, columns = (_divisors(axis, ceil_mode, count_include_pad) for axis in axes)
    return as_result(sums / rows.outer(columns), result)


@op("max_pool2d", "max_pool2d_with_indices", operands=Operands.STORED)
def max_pool2d(
    input: Shard,
    batch_size: int,
    input_height: int,
    input_width: int,
    channels: int,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
    op: Op,
    result: Result,
) -> Shard | tuple[Shard, Shard]:
    """An index is that of a window's first maximum, row-major within its own unpadded image."""
    sizes = [input_height, input_width]
    axes = windows(sizes, kernel_size, stride, dilation, padding_sides(op.name, padding))
    planes = as_planes(input, batch_size, sizes, channels)
    planes = _covered(planes, axes, ceil_mode, -torch.inf, result)
    maxima, places = functional.max_pool2d_with_indices(
        planes, kernel_size, stride, dilation=dilation
    )
    if op.name == "max_pool2d":
        return as_result(maxima, result)
    rows, columns = map(_unpadded, (places // planes.shape[-1], places % planes.shape[-1]), axes)
    return as_result(maxima, result), as_result(rows * input_width + columns, result)


def _unpadded(places: Shard, axis: Window) -> Shard:
    """Padding wins only a window that is all -inf, and then yields to the first real element."""
    places = places - axis.before
    return places.where(places >= 0, places % axis.dilation)


@op("global_avg_pool2d")
def global_avg_pool2d(input: Shard, arithmetic: Arithmetic) -> Shard:
    return arithmetic.mean(input, (1, 2), True)


@op("upsample")
def upsample(input: Shard, scale_factor: int | list[int], mode: str) -> Shard:
    down, across = (scale_factor, scale_factor) if isinstance(scale_factor, int) else scale_factor
    batch, height, width, channels = input.shape
    size = (height * down, width * across)
    if mode == "nearest":
        copies = input[:, :, None, :, None].expand(batch, height, down, width, across, channels)
        return copies.reshape(batch, *size, channels)
    if mode == "bilinear":
        planes = as_planes(input, batch, [height, width], channels)
        return torch.movedim(functional.interpolate(planes, size, mode=mode), 1, -1)
    raise UnsupportedError(f"mode {mode!r} is not supported, only 'nearest' and 'bilinear'")
