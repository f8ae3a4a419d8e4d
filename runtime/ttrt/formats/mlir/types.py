"""Tensor types, from the text of a type with a TTNN layout."""

import math
from typing import Any

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.formats.mlir.attributes import data_type, field_value, word
from ttrt.formats.mlir.constants import element_name
from ttrt.formats.mlir.values import DYNAMIC, Attribute, ShapedType
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.formats.ttnn.tensor_records import read_core_ranges
from ttrt.ir.fields import read_dtype
from ttrt.ir.types import (
    TILE,
    CoreRange,
    DType,
    Layout,
    MemoryConfig,
    MemoryLayout,
    Shape,
    TensorType,
    count_cores,
    rows_of_cores,
)

_LAYOUTS = ("#ttnn.ttnn_layout", "#ttnn.ttnn_nd_layout")


class TypeReader:
    """`core_columns` is the width of the chip's grid of cores, which older layouts assume."""

    def __init__(self, core_columns: int = 8) -> None:
        self._core_columns = core_columns
        self._known: dict[int, tuple[ShapedType, TensorType]] = {}

    def tensor_type(self, type: ShapedType) -> TensorType:
        # The parser gives one object for each distinct text. Holding it keeps its id its own.
        if id(type) not in self._known:
            self._known[id(type)] = type, self._read(type)
        return self._known[id(type)][1]

    def _read(self, type: ShapedType) -> TensorType:
        if DYNAMIC in type.shape:
            raise UnsupportedError("a tensor has a dynamic shape")
        layout = next(iter(type.extras), None)
        if isinstance(layout, Attribute) and layout.name == "#ttnn.trace_id":
            return TensorType(type.shape, DType.UINT32)
        if not isinstance(layout, Attribute) or layout.name not in _LAYOUTS:
            raise Error(
                f"the tensor of shape {abridged(str(list(type.shape)))} has no TTNN layout; "
                "use a dump from the end of the compiler's pipeline"
            )
        # A layout lists an affine map, a grid, the memref of one shard, and then how it is sharded.
        at = next((n for n, item in enumerate(layout.items) if isinstance(item, ShapedType)), 0)
        if not at or not layout.items[at].extras:
            raise Error("a layout needs a grid, and a memref with a buffer type")
        grid, memref, *sharding = layout.items[at - 1 :]
        dtype, tile = _element(memref.element)
        buffer = word(memref.extras[-1])
        if buffer == "system_memory":
            memory = None
        elif not sharding or word(sharding[0]) == "interleaved":
            memory = MemoryConfig(buffer)
        else:
            memory = self._sharded(layout, buffer, grid, _in_elements(memref.shape, tile), sharding)
        return TensorType(type.shape, dtype, Layout.TILE if tile > 1 else Layout.ROW_MAJOR, memory)

    def _sharded(
        self, layout: Attribute, buffer: str, grid: Any, shard: Shape, sharding: list[Any]
    ) -> MemoryConfig:
        kind, *options = (word(item) for item in sharding if not isinstance(item, bool))
        ranges = self._cores(layout, grid, MemoryLayout(kind))
        return MemoryConfig(
            buffer,
            kind,
            shard,
            count_cores(ranges),
            ranges=ranges,
            column_major="col_major" in options,
        )

    def _cores(self, layout: Attribute, grid: Any, kind: MemoryLayout) -> tuple[CoreRange, ...]:
        tables = binary_schema().tables
        if "core_ranges" in layout.entries:
            stated = field_value(layout.entries["core_ranges"], tables["CoreRangeSet"])
            return read_core_ranges(stated)
        # Until May 2026, a layout had only a grid, which stood for the chip's first cores.
        match grid:
            case Attribute(items=[[int(rows), int(columns)], *_]) if rows > 0 < columns:
                is_exact = layout.entries.get("exactGrid") or layout.name != "#ttnn.ttnn_layout"
                if is_exact or kind is MemoryLayout.BLOCK_SHARDED:
                    return ((0, 0, columns - 1, rows - 1),)
                return rows_of_cores(math.prod((rows, columns)), self._core_columns)
        raise Error("a sharded layout needs a grid of rows and columns")


def _element(element: Any) -> tuple[DType, int]:
    """The dtype of a memref's element, and the side of its tile, which is 1 for a scalar."""
    match element:
        case Attribute(name="!ttcore.tile", items=[[int(rows), int(columns)], scalar]):
            if (rows, columns) != (TILE, TILE):
                raise UnsupportedError(f"a tensor has tiles of {rows}x{columns}, not {TILE}x{TILE}")
            return read_dtype(data_type(scalar)), TILE
    return read_dtype(data_type(element_name(element))), 1


def _in_elements(shard: Shape, tile: int) -> Shape:
    return (*shard[:-2], *(size * tile for size in shard[-2:]))
