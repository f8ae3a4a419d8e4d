"""Print an op as MLIR text, close enough to the compiler's for people and for recovery."""

import json
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from ttrt.formats.mlir.op_text import CALLEE_ATTRIBUTES, ELEMENT_TYPES
from ttrt.ir.fields import RESULT_TYPE_FIELDS, TUNING_FIELDS
from ttrt.ir.program import Op
from ttrt.ir.types import TILE, Layout, TensorRef, TensorType

_ELEMENT_NAMES = {dtype: name for name, dtype in reversed(ELEMENT_TYPES.items())}
_UNPRINTED = TUNING_FIELDS | RESULT_TYPE_FIELDS


def op_text(op: Op, names: Mapping[int, str], program_names: Sequence[str]) -> str:
    """`names` has the SSA names of the program's inputs. Other tensors are named by id."""

    def listed(refs: Sequence[TensorRef]) -> str:
        return ", ".join(names.get(ref.id, str(ref)) for ref in refs)

    attributes = {
        name: _attribute(value)
        for name, value in op.fields.items()
        if name not in _UNPRINTED and not isinstance(value, TensorRef | tuple | bytes | None)
    }
    for name, field in CALLEE_ATTRIBUTES.items():
        if attributes.pop(field, None):
            many = isinstance(op[field], list)
            symbols = ", ".join(
                f"@{program_names[i]}" for i in (op[field] if many else [op[field]])
            )
            attributes[name] = f"[{symbols}]" if many else symbols
    printed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    if op.name == "call":
        head = f"func.call @{program_names[op['program_id']]}({listed(op.operands)})"
    elif op.name == "load_cached":
        head = f"ttcore.load_cached(@{program_names[op['program_idx']]}, [{listed(op.operands)}])"
    else:
        head = f'"ttnn.{op.name}"({listed(op.operands)})' + (f" <{{{printed}}}>" if printed else "")
    sources, targets = (
        ", ".join(_type(r.type) for r in refs) for refs in (op.operands, op.results)
    )
    assignment = f"{listed(op.results)} = " if op.results else ""
    return f"{assignment}{head} : ({sources}) -> ({targets}) {op.location}"


def _type(type: TensorType) -> str:
    element = _ELEMENT_NAMES[type.dtype]
    stored = f"!ttcore.tile<{TILE}x{TILE}, {element}>" if type.layout is Layout.TILE else element
    buffer = type.memory.buffer if type.memory else "system_memory"
    sizes = "".join(f"{size}x" for size in type.shape)
    return f"tensor<{sizes}{element}, memref<{stored}, #ttnn.buffer_type<{buffer}>>>"


def _attribute(value: Any) -> str:
    if isinstance(value, dict):
        entries = (f"{key} = {_attribute(item)}" for key, item in value.items() if item is not None)
        return f"<{', '.join(entries)}>"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, float):
        bits = struct.pack(">d", value).hex().upper()
        return f"{value:.8e} : f32" if math.isfinite(value) else f"0x{bits} : f64"
    return json.dumps(value)
