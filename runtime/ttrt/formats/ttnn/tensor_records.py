"""Tensor types to and from the tables that hold them."""

from collections.abc import Mapping
from functools import cache
from typing import TypeVar

from ttrt.errors import Error, UnsupportedError
from ttrt.formats.flatbuffers.schema import Record
from ttrt.ir.fields import DTYPES, LAYOUTS, read_dtype
from ttrt.ir.types import (
    TILE,
    BufferType,
    Layout,
    MemoryConfig,
    MemoryLayout,
    MeshShape,
    TensorRef,
    TensorType,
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
    cores = sum(
        (span["end_coord"]["x"] - span["start_coord"]["x"] + 1)
        * (span["end_coord"]["y"] - span["start_coord"]["y"] + 1)
        for span in _part(spec, "core_range_set")["core_ranges"] or ()
    )
    return MemoryConfig(buffer, layout, spec["shape"] or (), cores)


def memory_config_record(memory: MemoryConfig | None) -> Record | None:
    if memory is None:
        return None
    record: Record = {
        "tensor_memory_layout": WIRE_NAMES[memory.layout],
        "buffer_type": WIRE_NAMES[memory.buffer],
    }
    if memory.is_sharded:
        rows = [
            {
                "start_coord": {"x": 0, "y": first // 8},
                "end_coord": {"x": min(memory.cores - first, 8) - 1, "y": first // 8},
            }
            for first in range(0, memory.cores, 8)
        ]
        spec = "nd_shard_spec" if memory.layout is MemoryLayout.ND_SHARDED else "shard_spec"
        record[spec] = {"core_range_set": {"core_ranges": rows}, "shape": memory.shard_shape}
    return record


def tensor_ref_record(ref: TensorRef, mesh_shape: MeshShape) -> Record:
    side = TILE if ref.type.layout is Layout.TILE else 1
    storage = {
        "storage_type": "Device" if ref.type.on_device else "Host",
        "tile_shape": {"y": side, "x": side},
        "data_type": WIRE_NAMES[ref.dtype],
        "memory_config": memory_config_record(ref.type.memory),
    }
    desc = {
        "shape": ref.shape,
        "local_shape": ref.shape,
        "mesh_shape": mesh_shape,
        "layout": {"memory_desc": storage},
    }
    return {"global_id": ref.id, "desc": desc}
