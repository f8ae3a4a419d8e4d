"""Fields that many ops have, and how fields spell dtypes and layouts."""

from typing import Any

from ttrt.errors import UnsupportedError
from ttrt.ir.types import DType, Layout

Record = dict[str, Any]
"""A nested attribute, such as a program config, under the schema's names."""

TUNING_FIELDS = frozenset(
    {
        "applied_shard_scheme",
        "blocking",
        "chip_ids",
        "compute_config",
        "config_tensors_in_dram",
        "conv2d_slice_config",
        "core_grid",
        "core_range_set",
        "cq_id",
        "cross_device_semaphore",
        "device",
        "device_resident_input_count",
        "in_place_halo",
        "input_memory_config",
        "memory_config",
        "mux_core_range_set",
        "num_links",
        "numeric_stable",
        "offset",
        "output_memory_config",
        "overlap_qk_coregrid",
        "program_config",
        "reallocate_halo_output",
        "semaphore",
        "semaphore_inputs",
        "sub_core_grids",
        "sub_device_id",
        "topology",
        "use_2d_core_grid",
        "use_multicore",
    }
)
"""Fields that, on any op, only steer the hardware. A result's place comes from its type."""

RESULT_TYPE_FIELDS = frozenset({"dtype", "output_dtype", "layout"})
"""Fields that repeat part of the result's type. The verifier checks that they agree with it."""

ACTIVATION_FIELDS = ("activations", "input_tensor_a_activations", "input_tensor_b_activations")
"""What later compilers fuse around a binary op."""

DTYPES = {
    "Float32": DType.FLOAT32,
    "BFloat16": DType.BFLOAT16,
    "BFP_BFloat8": DType.BFLOAT8_B,
    "BFP_BFloat4": DType.BFLOAT4_B,
    "UInt32": DType.UINT32,
    "UInt16": DType.UINT16,
    "UInt8": DType.UINT8,
    "Int32": DType.INT32,
}
LAYOUTS = {"RowMajor": Layout.ROW_MAJOR, "Tile": Layout.TILE}
SPELLINGS: dict[str, str] = {ours: theirs for theirs, ours in (DTYPES | LAYOUTS).items()}


def read_dtype(name: str) -> DType:
    if name not in DTYPES:
        raise UnsupportedError(
            f"a tensor has dtype {name}, and a device has only {', '.join(DTYPES)}"
        )
    return DTYPES[name]


def without_activation(fields: Record) -> Record:
    """An op's fields, less what is fused into it to apply to its result."""
    fused = ("activation", "activations", "fused_activation")
    return {
        name: without_activation(value) if isinstance(value, dict) else value
        for name, value in (fields | {name: None for name in fused if fields.get(name)}).items()
    }
