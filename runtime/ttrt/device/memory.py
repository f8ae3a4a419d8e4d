"""A model of one chip's allocator. Every device of a mesh holds the same addresses."""

import copy
import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, Self

from ttrt.device.free_list import FreeList
from ttrt.errors import Error, OutOfMemoryError
from ttrt.ir.fields import Record
from ttrt.ir.types import (
    TILE,
    BufferType,
    Layout,
    MemoryConfig,
    MemoryLayout,
    Shape,
    TensorType,
    ceil_div,
    round_up,
)

DEFAULT_L1_SMALL_BYTES = 65536


class MemoryRegion(NamedTuple):
    """One kind of memory. All its banks share a free list, so sizes are those of one bank."""

    banks: int
    size: int
    page_alignment: int
    block_alignment: int
    top_down: bool

    def address(self, offset: int, size: int) -> int:
        return self.size - offset - size if self.top_down else offset


def bytes_per_bank(type: TensorType, region: MemoryRegion) -> int:
    """What a device tensor costs in every bank of its region."""
    memory = type.memory
    assert memory is not None
    if not type.volume:
        return 0
    if memory.is_sharded:
        pages, page = _pages(type, memory.shard_shape)
        pages *= _shards_per_core(type.padded_shape, memory, region)
    else:
        pages, page = _pages(type, type.padded_shape)
        pages = ceil_div(pages, region.banks)
    return round_up(pages * round_up(page, region.page_alignment), region.block_alignment)


def _pages(type: TensorType, shape: Shape) -> tuple[int, int]:
    """The number and size of the pages in a piece of a tensor: its tiles, or its rows."""
    rows, width = _as_matrix(shape)
    if type.layout is Layout.TILE:
        return ceil_div(rows, TILE) * ceil_div(width, TILE), type.dtype.tile_bytes
    return rows, width * type.dtype.bits // 8


def _shards_per_core(shape: Shape, memory: MemoryConfig, region: MemoryRegion) -> int:
    """Shards are dealt out to the cores, and a shard at the edge costs as much as any."""
    shard = memory.shard_shape
    if memory.cores > region.banks or 0 in shard:
        raise Error(
            f"a tensor cannot lie in shards of {list(shard)} on {memory.cores} cores: "
            f"the chip has {region.banks} {memory.buffer.upper()} banks"
        )
    if memory.layout is not MemoryLayout.ND_SHARDED:
        shape, shard = _as_matrix(shape), _as_matrix(shard)
    axes = zip_longest(reversed(shape), reversed(shard), fillvalue=1)
    return ceil_div(math.prod(ceil_div(size, unit) for size, unit in axes), memory.cores)


def _as_matrix(shape: Shape) -> tuple[int, int]:
    return math.prod(shape[:-1]), shape[-1]


@dataclass(eq=False)
class Allocation:
    buffer: BufferType
    offset: int
    """From the end of its region at which the blocks start."""
    size: int
    type: TensorType
    owner: object  # What made it, for messages.


class Allocator:
    """First fit. DRAM grows upward and L1 downward."""

    def __init__(self, regions: Mapping[BufferType, MemoryRegion]) -> None:
        self.regions = regions
        self.blocks: dict[Allocation, None] = {}
        self.allocated = dict.fromkeys(self.regions, 0)
        self._gaps = {buffer: FreeList() for buffer in regions}

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.blocks, twin.allocated = dict(self.blocks), dict(self.allocated)
        twin._gaps = {
            b: FreeList(gaps.sizes.items(), gaps.extent) for b, gaps in self._gaps.items()
        }
        return twin

    def largest_gap(self, buffer: BufferType) -> int:
        return max(self._gaps[buffer].largest, self.regions[buffer].size - self.extent(buffer))

    def extent(self, buffer: BufferType) -> int:
        """How far into a region its blocks reach."""
        return self._gaps[buffer].extent

    def has_room(self, type: TensorType) -> bool:
        assert type.memory is not None
        buffer = type.memory.buffer
        return bytes_per_bank(type, self.regions[buffer]) <= self.largest_gap(buffer)

    def allocate(self, type: TensorType, owner: object, *, past_end: bool = False) -> Allocation:
        """With `past_end`, a tensor that has no room lies where a larger region would put it."""
        assert type.memory is not None
        buffer = type.memory.buffer
        size = bytes_per_bank(type, self.regions[buffer])
        if not size:
            return Allocation(buffer, 0, 0, type, owner)
        if not past_end and size > self.largest_gap(buffer):
            raise OutOfMemoryError(
                f"out of {buffer.upper()} memory: {self.shortage(type)}. "
                "Shard over more devices, free tensors sooner, or use a narrower dtype."
            )
        block = Allocation(buffer, self._gaps[buffer].take(size), size, type, owner)
        self.blocks[block] = None
        self.allocated[buffer] += block.size
        return block

    def free(self, block: Allocation) -> None:
        if block in self.blocks:
            del self.blocks[block]
            self.allocated[block.buffer] -= block.size
            self._gaps[block.buffer].give_back(block.offset, block.size)

    def view(self, buffer: BufferType, *, with_blocks: bool = True) -> Record:
        """The state of one region, under the keys of upstream's memory views."""
        region = self.regions[buffer]
        return {
            "num_banks": region.banks,
            "total_bytes_per_bank": region.size,
            "total_bytes_allocated_per_bank": self.allocated[buffer],
            "total_bytes_free_per_bank": region.size - self.allocated[buffer],
            "largest_contiguous_bytes_free_per_bank": self.largest_gap(buffer),
            "block_table": self._block_table(buffer) if with_blocks else [],
        }

    def _block_table(self, buffer: BufferType) -> list[dict[str, str]]:
        region, extent = self.regions[buffer], self.extent(buffer)
        gaps = [*self._gaps[buffer].sizes.items(), (extent, region.size - extent)]
        parts = [(b.offset, b.size, "yes") for b in self.blocks if b.buffer is buffer]
        parts += [(offset, size, "no") for offset, size in gaps if size]
        rows = sorted((region.address(offset, size), size, used) for offset, size, used in parts)
        return [
            {
                "blockID": str(index),
                "address": str(address),
                "size": str(size),
                "prevID": str(index - 1),
                "nextID": str(index + 1 if index + 1 < len(rows) else -1),
                "allocated": allocated,
            }
            for index, (address, size, allocated) in enumerate(rows)
        ]

    def shortage(self, type: TensorType) -> str:
        """Why there is no room for a tensor of `type`."""
        assert type.memory is not None
        buffer, region = type.memory.buffer, self.regions[type.memory.buffer]
        live = heapq.nlargest(3, (b for b in self.blocks if b.buffer is buffer), lambda b: b.size)
        largest = "; ".join(f"{b.size:,} for {b.type} from {b.owner}" for b in live)
        return (
            f"{type} needs {bytes_per_bank(type, region):,} bytes in each of {region.banks} banks, "
            f"and {region.size - self.allocated[buffer]:,} of {region.size:,} are free, "
            f"{self.largest_gap(buffer):,} in one piece. "
            f"Largest live tensors, in bytes a bank: {largest or 'none'}"
        )
