"""Activations of convolutions and pools. ttnn has their channels last, and torch second."""

import math
from collections.abc import Sequence

from torch.nn import functional

from ttrt import limits
from ttrt.errors import Error, UnsupportedError
from ttrt.ir.windows import Sides
from ttrt.ops.registry import Result
from ttrt.tensor.shards import Shard


def as_planes(input: Shard, batch_size: int, sizes: Sequence[int], channels: int) -> Shard:
    """An activation in torch's order. ttnn's may have its batch and spatial axes flattened."""
    shape = [batch_size, *sizes, channels]
    if not input.is_floating_point():
        raise UnsupportedError("only floats are supported; typecast its input first")
    if input.numel() != math.prod(shape):
        raise Error(f"its input has shape {list(input.shape)}, but its attributes say {shape}")
    return input.reshape(shape).movedim(-1, 1)


def as_result(planes: Shard, result: Result) -> Shard:
    return planes.movedim(1, -1).reshape(result.shape)


def padded(planes: Shard, sides: Sequence[Sides], result: Result, fill: float | None = 0) -> Shard:
    """Pad the spatial axes with `fill`, or with their edges if it is None. Negative sides crop."""
    amounts = [amount for pair in reversed(sides) for amount in pair]
    if not any(amounts):
        return planes
    sizes = [size + sum(pair) for size, pair in zip(planes.shape[2:], sides, strict=True)]
    require_proportion([*planes.shape[:2], *sizes], planes, result)
    return functional.pad(planes, amounts, "replicate" if fill is None else "constant", fill)


def require_proportion(shape: Sequence[int], planes: Shard, result: Result) -> None:
    in_use = planes.numel() + result.type.volume
    if math.prod(shape) > limits.PADDING_ELEMENTS + limits.PADDING_GROWTH * in_use:
        raise UnsupportedError(
            f"its padding needs a tensor of shape {list(shape)}, "
            "out of all proportion to its input and result"
        )
