"""ttrt's types and records to ttnn's, and back."""

import ttnn

from ttrt.formats.ttnn.tensor_records import DTYPES, LAYOUTS, read_core_ranges
from ttrt.ir.types import DType, Layout, MemoryConfig, TensorType


def dtype(name):
    return name and getattr(ttnn, DTYPES.get(name, name))


def layout(name):
    return getattr(ttnn.Layout, LAYOUTS.get(name, name).upper())


def memory_layout(name):
    return name and getattr(ttnn.TensorMemoryLayout, name.replace("Sharded", "_sharded").upper())


def memory(config):
    if config is None:
        return None
    kind = getattr(ttnn.TensorMemoryLayout, config.layout.upper())
    buffer = getattr(ttnn.BufferType, config.buffer.upper())
    if not config.is_sharded:
        return ttnn.MemoryConfig(kind, buffer)
    order = getattr(ttnn.ShardOrientation, "COL_MAJOR" if config.column_major else "ROW_MAJOR")
    spec = ttnn.ShardSpec(core_set(config.ranges), list(config.shard_shape), order)
    return ttnn.MemoryConfig(kind, buffer, spec)


def memory_record(record):
    kind = memory_layout(record["tensor_memory_layout"])
    buffer = getattr(ttnn.BufferType, record["buffer_type"])
    if not (spec := record.get("shard_spec")):
        return ttnn.MemoryConfig(kind, buffer)
    order = "COL_MAJOR" if spec["orientation"] == "ColMajor" else "ROW_MAJOR"
    cores = _cores(spec["core_range_set"])
    shards = ttnn.ShardSpec(cores, list(spec["shape"]), getattr(ttnn.ShardOrientation, order))
    return ttnn.MemoryConfig(kind, buffer, shards)


def core_set(ranges):
    spans = [ttnn.CoreRange(ttnn.CoreCoord(*r[:2]), ttnn.CoreCoord(*r[2:])) for r in ranges]
    return ttnn.CoreRangeSet(spans)


def allocate(type, device):
    """A tensor of `type`, with whatever values its memory holds."""
    described = ttnn.Shape(type.shape), dtype(type.dtype), layout(type.layout), device
    if type.on_device:
        return ttnn.allocate_tensor_on_device(*described, memory(type.memory))
    return ttnn.allocate_tensor_on_host(*described)


def type_of(tensor):
    place = _memory_of(tensor.memory_config()) if ttnn.is_tensor_storage_on_device(tensor) else None
    stored = DType(tensor.dtype.name.lower()), Layout(tensor.layout.name.lower())
    return TensorType(tuple(tensor.shape), *stored, place)


def _memory_of(config):
    names = config.buffer_type.name.lower(), config.memory_layout.name.lower()
    if not config.is_sharded():
        return MemoryConfig(*names)
    spec = config.shard_spec or config.nd_shard_spec
    return MemoryConfig(
        *names,
        spec.shape if config.shard_spec else tuple(spec.shard_shape),
        spec.grid.num_cores(),
        ranges=[(r.start.x, r.start.y, r.end.x, r.end.y) for r in spec.grid.ranges()],
        column_major=spec.orientation.name == "COL_MAJOR",
    )


def _cores(record):
    return core_set(read_core_ranges(record))


def _activation(record):
    kind = getattr(ttnn.UnaryOpType, record["op_type"].upper())
    return ttnn.UnaryWithParam(kind, *record.get("params") or ())


_CONVERTERS = {
    "activation": _activation,
    "fused_activation": _activation,
    "compute_with_storage_grid_size": lambda size: ttnn.CoreCoord(size["x"], size["y"]),
    "core_grid": _cores,
    "hop_cores": _cores,
    "sub_core_grids": _cores,
    "math_fidelity": lambda name: getattr(ttnn.MathFidelity, name),
    "output_layout": layout,
    "shard_layout": memory_layout,
    "weights_dtype": dtype,
}
_RENAMED = {
    "per_core_m": "per_core_M",
    "per_core_n": "per_core_N",
    **{f"{axis}_out_block": f"{axis.upper()}_out_block" for axis in "twhc"},
    "c_in_block": "C_in_block",
}


def config(kind, record, **defaults):
    """The ttnn config of class `kind` that a table of the schema describes."""
    if record is None:
        return None
    given = {name: value for name, value in record.items() if value is not None}
    values = {name: _CONVERTERS.get(name, lambda v: v)(value) for name, value in given.items()}
    return kind(**defaults | {_RENAMED.get(name, name): value for name, value in values.items()})


def compute_config(record):
    return config(ttnn.WormholeComputeKernelConfig, record, math_fidelity=ttnn.MathFidelity.LoFi)


def matmul_config(record):
    keys = record or ()
    if "mcast_in0" in keys:
        return config(ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig, record)
    if "transpose_mcast" in keys:
        return config(ttnn.MatmulMultiCoreReuseMultiCastProgramConfig, record)
    if "out_subblock_h" in keys:
        return config(ttnn.MatmulMultiCoreReuseProgramConfig, record)
    return config(ttnn.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig, record)


def slice_config(record):
    if record is None:
        return None
    kind = {
        "DramHeight": ttnn.Conv2dDRAMSliceHeight,
        "DramWidth": ttnn.Conv2dDRAMSliceWidth,
        "L1Full": ttnn.Conv2dL1Full,
    }[record["slice_type"]]
    return ttnn.Conv2dSliceConfig(slice_type=kind, num_slices=record["num_slices"])
