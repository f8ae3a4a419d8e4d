"""Convolutions. Activations have their channels last."""

import math
from collections.abc import Sequence

from ttrt.errors import UnsupportedError
from ttrt.ir.fields import Record
from ttrt.ir.program import Op
from ttrt.ir.windows import Sides, padding_sides, windows
from ttrt.ops.activations import activate
from ttrt.ops.channels_first import as_planes, as_result, padded, require_proportion
from ttrt.ops.convolution_weights import (
    as_configured,
    is_unpacked,
    swap_channels,
    unblock,
    unpack,
    weight_shape,
)
from ttrt.ops.registry import Result, op
from ttrt.tensor.shards import Shard


def _split_padding(sides: Sequence[Sides]) -> tuple[list[int], list[Sides]]:
    """The part that is the same on both sides, which torch applies for free, and the rest."""
    even = [max(min(pair), 0) for pair in sides]
    return even, [(pair[0] - both, pair[1] - both) for pair, both in zip(sides, even, strict=True)]


def _finished(planes: Shard, config: Record | None, result: Result) -> Shard:
    activation = (config or {}).get("activation")
    return activate(as_result(planes, result), result.arithmetic, activation)


@op("conv1d", "conv2d")
def convolve(
    input: Shard,
    weight: Shard,
    bias: Shard | None,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    kernel_size: int | list[int],
    stride: int | list[int],
    padding: list[int],
    dilation: int | list[int],
    groups: int,
    conv2d_config: Record | None,
    op: Op,
    result: Result,
) -> Shard:
    if isinstance(kernel_size, int):
        kernel, sizes = [kernel_size], [op["input_length"]]
    else:
        kernel, sizes = kernel_size, [op["input_height"], op["input_width"]]
    planes = as_planes(input, batch_size, sizes, in_channels)
    weight = unpack(weight, weight_shape(out_channels, in_channels, groups, kernel), groups)
    weight, bias = as_configured(weight, bias, groups, conv2d_config, op, result)
    even, rest = _split_padding(padding_sides(op.name, padding))
    planes = padded(planes, rest, result)
    planes = result.arithmetic.convolve(planes, weight, bias, stride, even, dilation, groups)
    return _finished(planes, conv2d_config, result)


@op("conv_transpose2d")
def conv_transpose2d(
    input: Shard,
    weight: Shard,
    bias: Shard | None,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    dilation: list[int],
    groups: int,
    conv2d_config: Record | None,
    op: Op,
    result: Result,
) -> Shard:
    """Here padding crops the result, and output padding gives some of the far side back."""
    sizes = [input_height, input_width]
    planes = as_planes(input, batch_size, sizes, in_channels)
    if is_unpacked(weight, weight_shape(in_channels, out_channels, groups, kernel_size)):
        weight = swap_channels(weight, groups)
    weight = unpack(weight, weight_shape(out_channels, in_channels, groups, kernel_size), groups)
    weight, bias = as_configured(weight, bias, groups, conv2d_config, op, result)

    extras = zip(padding_sides(op.name, padding), output_padding, strict=True)
    even, rest = _split_padding([(before, after - extra) for (before, after), extra in extras])
    axes = windows(sizes, kernel_size, stride, dilation, [(both, both) for both in even])
    uncropped = [axis.reach(axis.size) - axis.before - axis.after for axis in axes]
    require_proportion([batch_size, out_channels, *uncropped], planes, result)
    weight = swap_channels(weight, groups)
    planes = result.arithmetic.convolve_transposed(planes, weight, stride, even, dilation, groups)
    planes = padded(planes, [(-before, -after) for before, after in rest], result)
    return _finished(
        planes if bias is None else planes + bias[:, None, None], conv2d_config, result
    )


@op("conv3d")
def conv3d(
    input: Shard,
    weight: Shard,
    bias: Shard | None,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_depth: int,
    input_height: int,
    input_width: int,
    kernel_size: list[int],
    stride: list[int],
    padding: list[int],
    padding_mode: str,
    groups: int,
    conv3d_config: Record | None,
    op: Op,
    result: Result,
) -> Shard:
    planes = as_planes(input, batch_size, [input_depth, input_height, input_width], in_channels)
    if weight.dim() != 5:
        # The compiler pads the channels too, after which only the matrix knows where groups lie.
        weight, groups = unblock(weight, math.prod(kernel_size), in_channels, conv3d_config), 1
    weight = unpack(weight, weight_shape(out_channels, in_channels, groups, kernel_size), groups)
    weight, bias = as_configured(weight, bias, groups, conv3d_config, op, result)
    if padding_mode == "replicate":
        planes, padding = padded(planes, padding_sides(op.name, padding), result, None), [0, 0, 0]
    elif padding_mode != "zeros":
        raise UnsupportedError(f"padding_mode {padding_mode!r} is not supported")
    planes = result.arithmetic.convolve(planes, weight, bias, stride, padding, 1, groups)
    return as_result(planes, result)
