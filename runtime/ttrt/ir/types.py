"""What a program declares about a tensor: its shape, dtype, layout and place."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NoReturn

from ttrt import limits
from ttrt.errors import Error, abridged

Shape = tuple[int, ...]
MeshShape = tuple[int, int]
CoreRange = tuple[int, int, int, int]
"""A rectangle of cores: the column and row of its first corner, and then of its last."""
TILE = 32


class _Choice(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise Error(f"{value!r} is not a {cls.__name__}; choose from {', '.join(cls)}")

    def __repr__(self) -> str:
        return repr(self.value)


class DType(_Choice):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"
    BFLOAT8_B = "bfloat8_b"
    BFLOAT4_B = "bfloat4_b"
    UINT32 = "uint32"
    UINT16 = "uint16"
    UINT8 = "uint8"
    INT32 = "int32"

    @property
    def is_float(self) -> bool:
        return "float" in self

    @property
    def is_block_float(self) -> bool:
        return self.endswith("_b")

    @property
    def bits(self) -> int:
        """Of one element, without a block float's shared exponent."""
        return int(self.strip("abfilnotu_"))

    @property
    def tile_bytes(self) -> int:
        exponents = TILE * TILE // 16 if self.is_block_float else 0
        return TILE * TILE * self.bits // 8 + exponents


class Layout(_Choice):
    ROW_MAJOR = "row_major"
    TILE = "tile"


class BufferType(_Choice):
    DRAM = "dram"
    L1 = "l1"
    L1_SMALL = "l1_small"
    TRACE = "trace"


class MemoryLayout(_Choice):
    INTERLEAVED = "interleaved"
    HEIGHT_SHARDED = "height_sharded"
    WIDTH_SHARDED = "width_sharded"
    BLOCK_SHARDED = "block_sharded"
    ND_SHARDED = "nd_sharded"


@dataclass(frozen=True, init=False)
class MemoryConfig:
    """Where on a device a tensor lies. A sharded one has `shard_shape` on each of `cores` cores.

    `ranges` says which cores, if that is known, and `column_major` in which order they take shards.
    """

    buffer: BufferType
    layout: MemoryLayout
    shard_shape: Shape
    cores: int
    ranges: tuple[CoreRange, ...] = field(compare=False, repr=False)
    column_major: bool = field(compare=False, repr=False)

    def __init__(
        self,
        buffer: str = "dram",
        layout: str = "interleaved",
        shard_shape: Iterable[int] = (),
        cores: int = 0,
        *,
        ranges: Iterable[CoreRange] = (),
        column_major: bool = False,
    ) -> None:
        vars(self).update(
            buffer=BufferType(buffer),
            layout=MemoryLayout(layout),
            shard_shape=checked_shape(shard_shape),
            cores=cores,
            ranges=tuple(whole_numbers(corners, "a range of cores") for corners in ranges),
            column_major=column_major,
        )
        if self.ranges and count_cores(self.ranges) != cores:
            raise Error(f"the ranges hold {count_cores(self.ranges)} cores, and not {cores}")
        if self.is_sharded != (bool(self.shard_shape) and cores > 0):
            raise Error("a memory config has a shard shape and cores exactly when it is sharded")

    @property
    def is_sharded(self) -> bool:
        return self.layout is not MemoryLayout.INTERLEAVED

    def __str__(self) -> str:
        return f"{self.buffer} {self.layout}" if self.is_sharded else str(self.buffer)


@dataclass(frozen=True)
class TensorType:
    """The type of one device's shard. `memory` is None on the host."""

    shape: Shape
    dtype: DType
    layout: Layout = Layout.ROW_MAJOR
    memory: MemoryConfig | None = None

    def __post_init__(self) -> None:
        checked_shape(self.shape)
        if not isinstance(self.memory, MemoryConfig | None):
            raise Error(f"expected a MemoryConfig, not {abridged(repr(self.memory))}")
        if self.dtype.is_block_float and self.layout is not Layout.TILE:
            raise Error(f"{self.dtype} cannot be row-major: block floats are always tiled")

    @property
    def on_device(self) -> bool:
        return self.memory is not None

    @property
    def is_vector(self) -> bool:
        """Whether at most one dimension is longer than 1."""
        return sum(size > 1 for size in self.shape) <= 1

    @property
    def volume(self) -> int:
        return math.prod(self.shape)

    @property
    def padded_shape(self) -> Shape:
        return tiled_shape(self.shape) if self.layout is Layout.TILE else self.shape or (1,)

    @property
    def physical_bytes(self) -> int:
        return math.prod(self.padded_shape) * self.dtype.tile_bytes // (TILE * TILE)

    def cast_to(self, dtype: DType) -> "TensorType":
        """As in ttnn, a cast to a block float tiles a row-major tensor that needs no padding."""
        tiles = dtype.is_block_float and tiled_shape(self.shape) == self.shape
        return TensorType(self.shape, dtype, Layout.TILE if tiles else self.layout, self.memory)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)} {self.layout} {self.memory or 'host'}"


@dataclass(frozen=True)
class TensorRef:
    """A tensor of a program, by its number."""

    id: int
    type: TensorType

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def __str__(self) -> str:
        return f"%{self.id}"


def count_cores(ranges: Sequence[CoreRange]) -> int:
    for corners in ranges:
        if len(corners) != 4 or not (
            0 <= corners[0] <= corners[2] and 0 <= corners[1] <= corners[3]
        ):
            raise Error(f"a range of cores is (x0, y0, x1, y1), lowest first, not {corners}")
    return sum((x1 - x0 + 1) * (y1 - y0 + 1) for x0, y0, x1, y1 in ranges)


def rows_of_cores(cores: int, columns: int = 8) -> tuple[CoreRange, ...]:
    """The first `cores` of a grid that is `columns` wide: whole rows, and then part of one."""
    rows, rest = divmod(cores, columns)
    ranges = ((0, 0, columns - 1, rows - 1), rows), ((0, rows, rest - 1, rows), rest)
    return tuple(corners for corners, count in ranges if count)


def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)


def round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit


def tiled_shape(shape: Shape) -> Shape:
    """`shape` padded to whole tiles. Ranks 0 and 1 count as one row."""
    *batch, rows, columns = (1, 1)[len(shape) :] + shape
    return (*batch, round_up(rows, TILE), round_up(columns, TILE))


def squeezed(shape: Iterable[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


def whole_numbers(values: Iterable[int], what: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise Error(f"{what} is a sequence of integers, not {abridged(repr(values))}") from None


def checked_shape(sizes: Iterable[int]) -> Shape:
    shape = whole_numbers(sizes, "a shape")
    if len(shape) > limits.RANK:
        raise Error(f"a tensor has rank {len(shape)}, and the limit is {limits.RANK}")
    if min(shape, default=0) < 0:
        raise Error(f"the shape {list(shape)} has a negative size")
    if math.prod(filter(None, shape)) > limits.TENSOR_ELEMENTS:
        raise Error(f"the shape {list(shape)} is past the limit of 2^40 elements")
    return shape


def checked_mesh_shape(sizes: Iterable[int]) -> MeshShape:
    shape = whole_numbers(sizes, "a mesh shape")
    if len(shape) != 2 or min(shape) < 1:
        raise Error(f"a mesh shape is two positive sizes, rows and columns, not {shape}")
    if math.prod(shape) > limits.MESH_DEVICES:
        raise Error(f"a {mesh_text(shape)} mesh is past the limit of {limits.MESH_DEVICES} devices")
    return shape[0], shape[1]


def mesh_text(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))
