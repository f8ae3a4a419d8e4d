"""What a tensor takes of the host's memory while a program runs."""

import math

from ttrt.ir.types import DType, Layout, Shape, TensorType

_ELEMENTS_WORTH_PACKING = 1 << 16


def packed_bytes(shape: Shape, dtype: DType) -> int:
    return TensorType(shape, dtype, Layout.TILE).physical_bytes


def stays_packed(shape: Shape, dtype: DType) -> bool:
    """Whether a block float is held as its tiles. A small or thin one is held as float32."""
    volume = math.prod(shape)
    return volume >= _ELEMENTS_WORTH_PACKING and packed_bytes(shape, dtype) < 4 * volume


def host_bytes(type: TensorType) -> int:
    if not type.dtype.is_block_float:
        return type.volume * type.dtype.bits // 8
    return type.physical_bytes if stays_packed(type.shape, type.dtype) else 4 * type.volume
