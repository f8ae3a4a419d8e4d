"""The weights of convolutions, and the ops that prepare them.

Weights come in torch's order, or packed into a matrix with a row for each kernel position and input
channel, and a column for each output channel.
"""

import math
from collections.abc import Sequence

import torch
from torch.nn import functional

from ttrt.errors import Error, UnsupportedError
from ttrt.ir.fields import Record, read_dtype
from ttrt.ir.program import Op
from ttrt.ir.types import TILE, DType, Shape, ceil_div, squeezed
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.casts import cast
from ttrt.tensor.shards import Shard

_SHARED_EXPONENT_RUN = 16


def weight_shape(rows: int, columns: int, groups: int, kernel_size: Sequence[int]) -> Shape:
    if groups < 1 or rows % groups or columns % groups:
        raise Error(f"{rows} and {columns} channels do not both split into {groups} groups")
    return rows, columns // groups, *kernel_size


def is_unpacked(weight: Shard, shape: Shape) -> bool:
    same_kernel = squeezed(weight.shape[2:]) == squeezed(shape[2:])
    return weight.dim() > 2 and weight.shape[:2] == shape[:2] and same_kernel


def swap_channels(weight: Shard, groups: int) -> Shard:
    """From a transposed convolution's order, [in, out / groups], to [out, in / groups], or back."""
    return torch.unflatten(weight, 0, (groups, -1)).transpose(1, 2).flatten(0, 1)


def _weights_within(matrix: Shard, shape: Shape, groups: int) -> Shard:
    """Where a weight of `shape` lies in `matrix`: a view, as [groups, out, in, *kernel].

    As in ttnn, each group is a block on the diagonal, unless there are too few rows for that.
    """
    outs, ins, *kernel = shape
    rows = math.prod(kernel) * ins
    if len(matrix) < rows or matrix.shape[1] < outs:
        raise Error(f"weights of shape {list(shape)} do not fit a matrix of {list(matrix.shape)}")
    if len(matrix) < rows * groups:
        blocks = matrix[:rows, :outs].view(*kernel, ins, groups, -1).mT
    else:
        blocks = matrix[: rows * groups, :outs].view(*kernel, groups, ins, groups, -1)
        blocks = blocks.diagonal(dim1=-4, dim2=-2)
    return blocks.movedim((-1, -2, -3), (0, 1, 2))


def _pack(weight: Shard, groups: int, shape: Shape) -> Shard:
    packed = weight.new_zeros(shape)
    places = _weights_within(packed.flatten(0, -2), weight.shape, groups)
    places.copy_(torch.unflatten(weight, 0, (groups, -1)))
    return packed


def unpack(weight: Shard, shape: Shape, groups: int) -> Shard:
    if is_unpacked(weight, shape):
        return weight.reshape(shape)
    if weight.dim() < 2 or squeezed(weight.shape[:-2]):
        raise Error(f"its weight has shape {list(weight.shape)}, not {list(shape)} or a matrix")
    return _weights_within(weight.reshape(weight.shape[-2:]), shape, groups).reshape(shape)


def unblock(matrix: Shard, positions: int, channels: int, config: Record | None) -> Shard:
    """Undo what `prepare_conv3d_weights` adds to the usual packing: alignment and blocks."""
    aligned, columns = matrix.shape[-2] // positions, matrix.shape[-1]
    if config is None and aligned > TILE:
        raise UnsupportedError("it has no conv3d_config to say how its weights are blocked")
    block = (config or {}).get("c_in_block") or aligned
    if aligned < channels or aligned % block or matrix.numel() != positions * aligned * columns:
        raise Error(
            f"a weight of shape {list(matrix.shape)} does not hold "
            f"{positions} positions of {channels} channels in blocks of {block}"
        )
    by_position = matrix.reshape(-1, positions, block, columns).transpose(0, 1).flatten(1, 2)
    return by_position[:, :channels].flatten(0, 1)


def _stored_as(values: Shard, dtype: DType, groups: int = 1) -> Shard:
    """What is left of a weight or bias, output channels first, once it is packed as `dtype`."""
    if not dtype.is_float:
        raise UnsupportedError(f"weights of {dtype} are not supported")
    if not dtype.is_block_float:
        return cast(values, dtype, on_device=False).to(values.dtype)
    # Neighbouring output channels share an exponent, but groups share no row of the packing.
    channels = torch.arange(len(values))
    columns = channels + channels // (len(values) // groups) * _SHARED_EXPONENT_RUN
    matrix = values.new_zeros(values[0].numel(), int(columns[-1]) + 1)
    matrix[:, columns] = values.reshape(len(values), -1).T
    return cast(matrix, dtype, on_device=False)[:, columns].T.reshape(values.shape)


def as_configured(
    weight: Shard, bias: Shard | None, groups: int, config: Record | None, op: Op, result: Result
) -> tuple[Shard, Shard | None]:
    """The weight, and the bias as a vector, in the `weights_dtype` of `config`."""
    bias = None if bias is None else _bias_vector(bias, len(weight))
    name = (config or {}).get("weights_dtype")
    if name is None or not result.arithmetic.rounds:
        return weight, bias
    dtype = read_dtype(name)
    if op["weight"].dtype is not dtype:
        weight = _stored_as(weight, dtype, groups)
    if bias is not None and op["bias"].dtype is not dtype:
        bias = _stored_as(bias, dtype)
    return weight, bias


def _bias_vector(bias: Shard, channels: int) -> Shard:
    """A packed bias is the start of the first row of a matrix."""
    if bias.numel() != channels and bias.shape[-1] < channels:
        raise Error(f"a bias of shape {list(bias.shape)} does not fit {channels} channels")
    return bias.flatten()[:channels]


def _unpacked_weight(weight: Shard, shape: Shape, weights_format: str, wanted: str) -> Shard:
    if weights_format != wanted:
        raise UnsupportedError(f"weights_format {weights_format!r} is not supported, only {wanted}")
    if not is_unpacked(weight, shape):
        raise Error(f"its weight has shape {list(weight.shape)}, not {list(shape)}")
    return weight.reshape(shape)


@op("prepare_conv2d_weights", operands=Operands.STORED)
def prepare_conv2d_weights(
    weight_tensor: Shard,
    weights_format: str,
    in_channels: int,
    out_channels: int,
    kernel_size: list[int],
    groups: int,
    result: Result,
) -> Shard:
    shape = weight_shape(out_channels, in_channels, groups, kernel_size)
    return _pack(
        _unpacked_weight(weight_tensor, shape, weights_format, "OIHW"), groups, result.shape
    )


@op("prepare_conv_transpose2d_weights", operands=Operands.STORED)
def prepare_conv_transpose2d_weights(
    weight_tensor: Shard,
    weights_format: str,
    in_channels: int,
    out_channels: int,
    kernel_size: list[int],
    groups: int,
    mirror_kernel: bool,
    result: Result,
) -> Shard:
    """Without `mirror_kernel`, the kernel is one that has been mirrored already.

    ttnn packs the mirrored kernel. We pack the other, so that a weight whose shape is the same
    either way also means the same.
    """
    shape = weight_shape(in_channels, out_channels, groups, kernel_size)
    weight = swap_channels(_unpacked_weight(weight_tensor, shape, weights_format, "IOHW"), groups)
    return _pack(weight if mirror_kernel else weight.flip(2, 3), groups, result.shape)


@op("prepare_conv3d_weights", operands=Operands.STORED)
def prepare_conv3d_weights(
    weight_tensor: Shard, groups: int, c_in_block: int, alignment: int, result: Result
) -> Shard:
    """Input channels are padded to `alignment`, and each block of them has its rows together."""
    outs, ins, *kernel = weight_tensor.shape
    positions, channels = math.prod(kernel), ins * groups
    aligned = ceil_div(channels, alignment) * alignment
    block = c_in_block or aligned
    if aligned % block:
        raise Error(f"{aligned} aligned channels do not split into blocks of {block}")
    if squeezed(result.shape) != squeezed((positions * aligned, outs)):
        raise Error(f"its result has shape {[positions * aligned, outs]}, not {list(result.shape)}")
    by_position = _pack(weight_tensor, groups, (positions, channels, outs))
    by_position = functional.pad(by_position, (0, 0, 0, aligned - channels))
    return torch.unflatten(by_position, 1, (-1, block)).transpose(0, 1).reshape(-1, outs)


@op("prepare_conv2d_bias", "prepare_conv_transpose2d_bias", operands=Operands.STORED)
def prepare_bias(bias_tensor: Shard, out_channels: int, result: Result) -> Shard:
    return _pack(_bias_vector(bias_tensor, out_channels)[:, None, None], 1, result.shape)
