"""Print an op as MLIR text that the parser reads back, and that is close to the compiler's."""

import math
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from ttrt.formats.flatbuffers.schema import Record, Union
from ttrt.formats.mlir.attributes import DATA_TYPES
from ttrt.formats.mlir.ops import CALLEE_ATTRIBUTES
from ttrt.formats.ttnn import catalog
from ttrt.ir.fields import RESULT_TYPE_FIELDS, SPELLINGS
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TILE, Layout, TensorRef, TensorType

_ELEMENT_NAMES = {spelling: name for name, spelling in DATA_TYPES.items()}


def op_text(op: Op, names: Mapping[int, str], program_names: Sequence[str]) -> str:
    """`names` has the SSA names of the program's inputs. Other tensors are named by id."""

    def listed(refs: Sequence[TensorRef]) -> str:
        return ", ".join(names.get(ref.id, str(ref)) for ref in refs)

    def symbol(index: int) -> str:
        return _symbol(program_names[index] if 0 <= index < len(program_names) else str(index))

    operands = listed(op.operands)
    if op.name == "call":
        head = f"func.call {symbol(op['program_id'])}({operands})"
    elif op.name == "load_cached":
        head = f"ttcore.load_cached({symbol(op['program_idx'])}, [{operands}])"
    elif op.name == "cpu":
        callee = _symbol(str(op.fields.get("func_name")).removesuffix("_helper"))
        head = f"func.call {callee}({operands}) {{ttir.cpu_hoist_call}}"
    else:
        attributes = _attributes(op)
        for name, field in CALLEE_ATTRIBUTES.items():
            if attributes.pop(field, None):
                many = isinstance(op[field], list)
                symbols = ", ".join(map(symbol, op[field] if many else [op[field]]))
                attributes[name] = f"[{symbols}]" if many else symbols
        printed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
        head = f'"ttnn.{op.name}"({operands})' + (f" <{{{printed}}}>" if printed else "")
    sources, targets = (
        ", ".join(_type(ref.type) for ref in refs) for refs in (op.operands, op.results)
    )
    assignment = f"{listed(op.results)} = " if op.results else ""
    return f"{assignment}{head} : ({sources}) -> ({targets}) {op.location}".rstrip()


def _attributes(op: Op) -> dict[str, str]:
    known = catalog.op_fields(op.name)
    unprinted = catalog.UNSTATED_FIELDS
    if not spec_of(op).describes_next_op:
        unprinted |= RESULT_TYPE_FIELDS
    attributes = {}
    for name, value in op.fields.items():
        if name in unprinted or isinstance(value, TensorRef | tuple | bytes | memoryview | None):
            continue
        attributes[name] = _attribute(value)
        if (
            name in known
            and isinstance(type := known[name].type, Union)
            and isinstance(value, dict)
        ):
            attributes[name] = f"#ttnn.{catalog.member_for(type, value)}{attributes[name]}"
    if op.name == "constant":
        element = _ELEMENT_NAMES.get(attributes.pop("input_dtype", "").strip('"'), "f32")
        sizes = "".join(f"{size}x" for ref in op.results for size in ref.shape)
        attributes["value"] = f"dense_resource<__elided__> : tensor<{sizes}{element}>"
    present = [
        int(op.fields.get(name) is not None)
        for name, field in known.items()
        if catalog.takes_tensor(field.type) and name not in attributes
    ]
    if present != sorted(present, reverse=True):  # An operand is absent before one that is there.
        attributes["operandSegmentSizes"] = f"array<i32: {', '.join(map(str, present))}>"
    return attributes


@lru_cache(maxsize=1024)
def _type(type: TensorType) -> str:
    element, memory = _ELEMENT_NAMES[SPELLINGS[type.dtype]], type.memory
    side = TILE if type.layout is Layout.TILE else 1
    stored = f"!ttcore.tile<{TILE}x{TILE}, {element}>" if side > 1 else element
    shard = memory.shard_shape if memory and memory.is_sharded else type.padded_shape
    extent = "".join(f"{n}x" for n in (*shard[:-2], *(size // side for size in shard[-2:])))
    buffer = memory.buffer if memory else "system_memory"
    parts = [
        f"<1x{max(memory.cores, 1) if memory else 1}>",
        f"memref<{extent}{stored}, #ttnn.buffer_type<{buffer}>>",
        *([f"<{memory.layout}>"] if memory else []),
    ]
    sizes = "".join(f"{size}x" for size in type.shape)
    return f"tensor<{sizes}{element}, #ttnn.ttnn_layout<{', '.join(parts)}>>"


def _attribute(value: Any) -> str:
    if isinstance(value, dict):
        return f"<{', '.join(_entries(value))}>"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, float):
        bits = struct.pack(">d", value).hex().upper()
        return f"{value:.8e} : f32" if math.isfinite(value) else f"0x{bits} : f64"
    return quoted(value) if isinstance(value, str) else str(value).lower()


def _entries(record: Record) -> list[str]:
    return [f"{key} = {_attribute(item)}" for key, item in record.items() if item is not None]


def _symbol(name: str) -> str:
    return f"@{name}" if name.isidentifier() else f"@{quoted(name)}"


def quoted(text: str) -> str:
    """`text` as an MLIR string."""
    escaped = (c if c not in '"\\' and c >= " " else f"\\{ord(c):02X}" for c in text)
    return f'"{"".join(escaped)}"'
