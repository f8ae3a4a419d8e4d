"""Affine quantization, with a scale and zero point for the whole tensor or along one axis."""

from ttrt.errors import Error
from ttrt.ops.registry import Result, op
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.shards import Shard


def _along(term: Shard | float, input: Shard, axis: int | None) -> Shard | float:
    """A scale or zero point, shaped to broadcast against `input`."""
    if not isinstance(term, Shard):
        return term
    shape = [1] * input.dim()
    if term.numel() != 1:
        if axis is None or term.numel() != input.shape[axis]:
            raise Error(
                f"{term.numel()} scales or zero points do not fit "
                f"axis {axis} of {list(input.shape)}"
            )
        shape[axis] = -1
    return term.reshape(shape)


@op("quantize")
def quantize(
    input: Shard, axis: int | None, scale: Shard | float, zero_point: Shard | int, result: Result
) -> Shard:
    if result.type.dtype.is_float:
        raise Error(f"its result must be an integer type, not {result.type.dtype}")
    steps, offset = input / _along(scale, input, axis), _along(zero_point, input, axis)
    return result.arithmetic.quantize(steps, offset, CARRIERS[result.type.dtype])


@op("dequantize")
def dequantize(
    input: Shard, axis: int | None, scale: Shard | float, zero_point: Shard | int
) -> Shard:
    return (input.double() - _along(zero_point, input, axis)) * _along(scale, input, axis)


@op("requantize")
def requantize(
    input: Shard,
    axis: int | None,
    in_scale: Shard | float,
    in_zero_point: Shard | int,
    out_scale: Shard | float,
    out_zero_point: Shard | int,
    result: Result,
) -> Shard:
    values = dequantize(input, axis, in_scale, in_zero_point)
    return quantize(values, axis, out_scale, out_zero_point, result)
