"""Upstream's `ttrt.binary`. This does not import torch."""

from ttrt.compat.binary import BinaryHandle as Binary
from ttrt.compat.binary import (
    DataType,
    Flatbuffer,
    GoldenTensor,
    SystemDesc,
    fbb_as_dict,
    json_string_as_dict,
    load_binary_from_bytes,
    load_binary_from_capsule,
    load_binary_from_path,
    load_from_path,
    load_system_desc_from_path,
    mlir_as_dict,
    program_inputs_as_dict,
    program_ops_as_dict,
    program_outputs_as_dict,
    system_desc_as_dict,
)

__all__ = [
    "Binary",
    "DataType",
    "Flatbuffer",
    "GoldenTensor",
    "SystemDesc",
    "fbb_as_dict",
    "json_string_as_dict",
    "load_binary_from_bytes",
    "load_binary_from_capsule",
    "load_binary_from_path",
    "load_from_path",
    "load_system_desc_from_path",
    "mlir_as_dict",
    "program_inputs_as_dict",
    "program_ops_as_dict",
    "program_outputs_as_dict",
    "system_desc_as_dict",
]
