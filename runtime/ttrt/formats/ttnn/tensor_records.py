"""Tensor types to and from the tables that hold them."""

from collections.abc import Mapping
from functools import cache
from typing import TypeVar

from ttrt.errors import Error, UnsupportedError
from ttrt.formats.flatbuffers.schema import Record
from ttrt.formats.ttnn import catalog
from ttrt.ir.fields import DTYPES, LAYOUTS, read_dtype
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import (
    TILE,
    BufferType,
    CoreRange,
    Layout,
    MemoryConfig,
    MemoryLayout,
    MeshShape,
    TensorRef,
    TensorType,
    ceil_div,
    count_cores,
    rows_of_cores,
)

_T = TypeVar("_T")

_BUFFERS = {
    "DRAM": BufferType.DRAM,
    "L1": BufferType.L1,
    "L1Small": BufferType.L1_SMALL,
    "Trace": BufferType.TRACE,
}
_MEMORY_LAYOUTS = {
    "Interleaved": MemoryLayout.INTERLEAVED,
    "HeightSharded": MemoryLayout.HEIGHT_SHARDED,
    "WidthSharded": MemoryLayout.WIDTH_SHARDED,
    "BlockSharded": MemoryLayout.BLOCK_SHARDED,
    "NDSharded": MemoryLayout.ND_SHARDED,
}
_TILE_SHAPES = {"1x1": Layout.ROW_MAJOR, f"{TILE}x{TILE}": Layout.TILE}
WIRE_NAMES: dict[str, str] = {
    ours: theirs
    for names in (DTYPES, LAYOUTS, _BUFFERS, _MEMORY_LAYOUTS)
    for theirs, ours in names.items()
}


def _known(names: Mapping[str, _T], name: str, what: str) -> _T:
    if name not in names:
        raise UnsupportedError(
            f"a tensor has {what} {name}, and a device has only {', '.join(names)}"
        )
    return names[name]


def _part(record: Record, name: str) -> Record:
    part: Record | None = record.get(name)
    if part is None:
        raise Error(f"a tensor's description has no {name}")
    return part


def read_tensor_ref(record: Record) -> TensorRef:
    desc = _part(record, "desc")
    storage = _part(_part(desc, "layout"), "memory_desc")
    tile = _part(storage, "tile_shape")
    on_host = storage["storage_type"] == "Host"
    return TensorRef(
        record["global_id"],
        TensorType(
            tuple(desc["shape"] or ()),
            read_dtype(storage["data_type"]),
            _known(_TILE_SHAPES, f"{tile['y']}x{tile['x']}", "tile shape"),
            None if on_host else _read_memory_config(_part(storage, "memory_config")),
        ),
    )


@cache
def _unsharded(buffer: BufferType, layout: MemoryLayout) -> MemoryConfig:
    return MemoryConfig(buffer, layout)


def _read_memory_config(record: Record) -> MemoryConfig:
    buffer = _known(_BUFFERS, record["buffer_type"], "buffer type")
    layout = _known(_MEMORY_LAYOUTS, record["tensor_memory_layout"], "memory layout")
    spec = record["shard_spec"] or record.get("nd_shard_spec")
    if spec is None or layout is MemoryLayout.INTERLEAVED:
        return _unsharded(buffer, layout)
    ranges = read_core_ranges(_part(spec, "core_range_set"))
    column_major = spec["orientation"] == "ColMajor"
    shape, cores = spec["shape"] or (), count_cores(ranges)
    return MemoryConfig(buffer, layout, shape, cores, ranges=ranges, column_major=column_major)


def read_core_ranges(core_range_set: Record) -> tuple[CoreRange, ...]:
    corners = (
        (span["start_coord"], span["end_coord"]) for span in core_range_set["core_ranges"] or ()
    )
    return tuple((first["x"], first["y"], last["x"], last["y"]) for first, last in corners)


def memory_config_record(type: TensorType) -> Record | None:
    memory = type.memory
    if memory is None:
        return None
    record: Record = {
        "tensor_memory_layout": WIRE_NAMES[memory.layout],
        "buffer_type": WIRE_NAMES[memory.buffer],
        "shard_spec": None,
        "nd_shard_spec": None,
    }
    if memory.is_sharded:
        ranges = [
            {"start_coord": {"x": x0, "y": y0}, "end_coord": {"x": x1, "y": y1}}
            for x0, y0, x1, y1 in memory.ranges or _usual_cores(type, memory)
        ]
        record["nd_shard_spec" if memory.layout is MemoryLayout.ND_SHARDED else "shard_spec"] = {
            "core_range_set": {"core_ranges": ranges},
            "shape": list(memory.shard_shape),
            "orientation": "ColMajor" if memory.column_major else "RowMajor",
        }
    return record


def _usual_cores(type: TensorType, memory: MemoryConfig) -> tuple[CoreRange, ...]:
    """ttnn wants the cores of a block-sharded tensor to lie as its blocks do."""
    across = ceil_div(type.padded_shape[-1], max(memory.shard_shape[-1], 1))
    if memory.layout is not MemoryLayout.BLOCK_SHARDED or not across or memory.cores % across:
        return rows_of_cores(memory.cores)
    down = memory.cores // across
    return ((0, 0, down - 1, across - 1) if memory.column_major else (0, 0, across - 1, down - 1),)


def result_type_fields(op: Op) -> Record:
    """Those of the op's fields that repeat its result's type, as the compiler derives them."""
    if len(op.results) != 1:
        return {}
    type = op.results[0].type
    fields = {"memory_config": memory_config_record(type)}
    fields["output_memory_config"] = fields["memory_config"]
    stored: Record = {"layout": WIRE_NAMES[type.layout]}
    # A change of layout states a dtype only if it also casts.
    if op.name != "to_layout" or any(ref.dtype is not type.dtype for ref in op.operands):
        stored["dtype"] = WIRE_NAMES[type.dtype]
    if not spec_of(op).describes_next_op:
        stored["output_dtype"] = WIRE_NAMES[type.dtype]
    known = catalog.op_fields(op.name)
    return {name: value for name, value in (fields | stored).items() if name in known}


def tensor_ref_record(ref: TensorRef, mesh_shape: MeshShape) -> Record:
    side = TILE if ref.type.layout is Layout.TILE else 1
    storage = {
        "storage_type": "Device" if ref.type.on_device else "Host",
        "tile_shape": {"y": side, "x": side},
        "data_type": WIRE_NAMES[ref.dtype],
        "memory_config": memory_config_record(ref.type),
    }
    desc = {
        "shape": ref.shape,
        "local_shape": ref.shape,
        "mesh_shape": mesh_shape,
        "layout": {"memory_desc": storage},
    }
    return {"global_id": ref.id, "desc": desc}
