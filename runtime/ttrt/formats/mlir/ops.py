"""Read one op's text into an `Op`, with the fields that its flatbuffer table would give."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.formats.flatbuffers.schema import Field, Scalar, Table, Vector
from ttrt.formats.mlir import bounds, older_text
from ttrt.formats.mlir.attributes import data_type, field_value
from ttrt.formats.mlir.constants import dense_bytes, element_name
from ttrt.formats.mlir.syntax import Attribute, Dense, Operation, ShapedType, Symbol
from ttrt.formats.mlir.types import TypeReader
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.tensor_records import result_type_fields
from ttrt.ir.fields import RESULT_TYPE_FIELDS, SPELLINGS, TUNING_FIELDS
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef

CALLEE_ATTRIBUTES = {
    "allocate_slots_callee": "allocate_slots_program_id",
    "body_program": "body_program_id",
    "branch_programs": "branch_program_ids",
    "condition_program": "condition_program_id",
    "capture_callee": "capture_program_id",
    "execute_callee": "execute_program_id",
}
_DIALECTS = ("ttnn", "ttcore", "func", "debug")
_RENAMED = {"mesh_shape": "mesh", "mesh_offset": "offset", "mux_core_range_set": "core_range_set"}

# What the dialect assumes for an attribute that hand-written text leaves out, by op or for any op.
_DEFAULTS: dict[str | tuple[str, str], Any] = {
    **dict.fromkeys(("is_causal", "count_include_pad", "is_input_b_sparse", "mirror_kernel"), True),
    **dict.fromkeys(("seed", "chunk_start_idx", "low", "prob", "pad_value"), 0),
    **{"epsilon": 1e-12, "momentum": 0.1, "high": 1, "dropout_probability": 0},
    **{"approximate": "none", "mode": "nearest", "padding_mode": "zeros"},
    **{"output_shard_dim": 2, "output_padding": [0, 0], "offset": [0, 0]},
    ("batch_norm_inference", "epsilon"): 1e-5,
    ("batch_norm_training", "epsilon"): 1e-5,
    ("dit_rms_norm_unary_fused", "epsilon"): 1e-5,
    ("dropout", "scale"): 1,
    ("sampling", "seed"): None,
    ("scatter", "scatter_reduce_type"): "invalid",
    ("sdpa_bw", "mask_type"): 2,
    ("sdpa_fw", "mask_type"): 1,
    ("sort", "dim"): -1,
    ("topk", "dim"): -1,
    ("topk", "sorted"): False,
}
# Attributes of later compilers, with the values at which they change nothing.
_NEUTRAL = {("avg_pool2d", "divisor_override"): 0, ("conv3d", "dilation"): [1, 1, 1]}


class Handle(NamedTuple):
    """A value that is not a tensor: a device or a semaphore."""

    id: int
    is_device: bool


Value = TensorRef | Handle


def op_name(operation: Operation) -> str:
    """The op's name in the catalog, or its whole name if it is of another dialect."""
    dialect, _, name = operation.name.partition(".")
    if dialect not in _DIALECTS:
        return operation.name
    if name == "call" and "ttir.cpu_hoist_call" in operation.attributes:
        return "cpu"
    return older_text.current_name(name, operation.attributes)


class OpReader:
    """Reads the ops of one binary or dump, and numbers its values as the compiler does.

    `programs` gives the index of each function. With `skips_elided`, a constant whose elements are
    not in the text has no bytes, where it would otherwise be an error.
    """

    def __init__(
        self,
        programs: Mapping[str, int],
        types: TypeReader,
        ids: Iterator[int] | None = None,
        *,
        skips_elided: bool = False,
    ) -> None:
        self._programs, self._types, self._skips_elided = programs, types, skips_elided
        self._ids = ids or itertools.count(1)
        self._constant_bytes = 0

    def new_value(self, type: Any) -> Value:
        if isinstance(type, ShapedType) and type.kind == "tensor":
            return TensorRef(next(self._ids), self._types.tensor_type(type))
        if isinstance(type, Attribute) and type.name.startswith("!ttnn."):
            is_device = type.name == "!ttnn.device"  # There is one, and its id is 0.
            return Handle(0 if is_device else next(self._ids), is_device)
        kind = type.kind if isinstance(type, ShapedType) else abridged(str(type), 80)
        raise UnsupportedError(f"a value is of type {kind}, and not a tensor")

    def is_same_type(self, first: Any, second: Any) -> bool:
        """Text that was written by hand may space one type in two ways."""
        if isinstance(first, ShapedType) and isinstance(second, ShapedType):
            return self._types.tensor_type(first) == self._types.tensor_type(second)
        return bool(first == second)

    def read(self, op: Op, operation: Operation, operands: Sequence[Value]) -> list[Value]:
        """Fill in `op`, and return its results."""
        results = [self.new_value(type) for type in operation.result_types]
        op.operands = tuple(value for value in operands if isinstance(value, TensorRef))
        op.results = tuple(value for value in results if isinstance(value, TensorRef))
        op.handles = tuple(value.id for value in results if isinstance(value, Handle))
        op.unsupported = older_text.refusal(op.name, operation)
        if op.name == "mesh_shard" and not op.unsupported:
            older_text.read_mesh_shard(op, operation.attributes)
            return results
        op.unsupported = op.unsupported or spec_of(op).refusal
        if not op.unsupported:
            try:
                op.fields = self._fields(op, operation, operands)
            except UnsupportedError as error:
                op.unsupported = str(error)
        return results

    def _fields(self, op: Op, operation: Operation, operands: Sequence[Value]) -> dict[str, Any]:
        stated = older_text.current_attributes(op.name, operation.attributes)
        segments = stated.pop("operand_segment_sizes", None)
        given = callee_fields(op, stated, self._programs)
        if op.name == "constant":
            given |= self._constant(stated)
        return read_fields(op, stated, operands, segments, given)

    def _constant(self, stated: dict[str, Any]) -> dict[str, Any]:
        dense = stated.pop("value", None)
        if not isinstance(dense, Dense) or not isinstance(dense.type, ShapedType):
            raise Error("its value is not of the form dense<...> or dense_resource<...>")
        element = element_name(dense.type.element)
        if element.endswith("64"):
            raise UnsupportedError(f"its elements are {element}, which a device lacks")
        fields = {"input": None, "input_dtype": data_type(element)}
        if dense.text is None and self._skips_elided:
            return fields
        data = dense_bytes(dense)
        self._constant_bytes += max(len(data) - len(dense.text or ""), 0)
        if self._constant_bytes > bounds.CONSTANT_BYTES:
            raise Error(f"constants expand past the limit of {bounds.CONSTANT_BYTES:,} bytes")
        return fields | {"input": memoryview(bytearray(data))}  # torch wants it writable.


def read_fields(
    op: Op,
    stated: Mapping[str, Any],
    operands: Sequence[Value],
    segments: Any,
    given: Mapping[str, Any],
) -> dict[str, Any]:
    """All the op's fields: those `given`, then from its attributes, its operands and its result."""
    known, fields = catalog.op_fields(op.name), dict(given)
    for name, value in stated.items():
        fields |= _attribute(op, name, value, known)
    fields |= _operands(operands, segments, {n: f for n, f in known.items() if n not in fields})
    fields = result_type_fields(op) | fields
    return {
        name: fields[name] if name in fields else _default(op, name, field)
        for name, field in known.items()
    }


def callee_fields(op: Op, stated: dict[str, Any], programs: Mapping[str, int]) -> dict[str, Any]:
    """Take the attributes that name functions out of `stated`, and give their fields."""

    def index(symbol: Any) -> int:
        if not isinstance(symbol, Symbol) or symbol not in programs:
            raise Error(f"it calls {abridged(str(symbol), 80)}, which is not a device function")
        return programs[symbol]

    given: dict[str, Any] = {}
    for name in stated.keys() & CALLEE_ATTRIBUTES.keys():
        symbols, field = stated.pop(name), CALLEE_ATTRIBUTES[name]
        is_list = field.endswith("_ids")
        if is_list and not isinstance(symbols, list):
            raise Error(f"its {name} must be a list of functions")
        given[field] = list(map(index, symbols)) if is_list else index(symbols)
    if op.name not in ("cpu", "call", "load_cached"):
        return given
    if not isinstance(callee := stated.pop("callee", None), Symbol):
        raise Error("it names no function to call")
    if op.name == "cpu":
        # Until January 2026, a declaration's name had a suffix that the function's lacked.
        return {"func_name": f"{callee.removesuffix('_decl')}_helper", "dylib_id": 0}
    return {"program_id": index(callee), "program_idx": index(callee), "callee_name": str(callee)}


def _attribute(op: Op, name: str, value: Any, known: Mapping[str, Field]) -> dict[str, Any]:
    """The field that an attribute sets, if any."""
    if name not in known:
        name = "output_dtype" if name == "dtype" and "output_dtype" in known else name
        name = _RENAMED.get(name, name)
    try:
        if name in known and not catalog.holds_tensors(known[name].type):
            type = known[name].type
            if isinstance(type, Vector) and type.holds_bytes:
                raise Error("it cannot be given")
            return {name: field_value(value, type)}
        if name in RESULT_TYPE_FIELDS:
            _require_result_type(op, name, value)
            return {}
    except Error as error:
        error.within(f"its attribute {name}")
        raise
    if name in TUNING_FIELDS or value == _NEUTRAL.get((op.name, name), []):
        return {}
    raise UnsupportedError(f"ttrt does not know its attribute {abridged(name, 60)}")


def _require_result_type(op: Op, name: str, value: Any) -> None:
    """Older text repeats the result's dtype on more ops than have a field for it."""
    stated = field_value(
        value, catalog.op_fields("empty")["layout" if name == "layout" else "dtype"].type
    )
    for result in op.results[:1]:
        declared = SPELLINGS[result.type.layout if name == "layout" else result.dtype]
        if stated != declared:
            raise Error(f"it is {stated}, but the result is declared {declared}")


def _default(op: Op, name: str, field: Field) -> Any:
    default = _DEFAULTS.get((op.name, name), _DEFAULTS.get(name))
    if default is not None:
        return field_value(default, field.type)
    is_number = isinstance(field.type, Scalar) and field.type.code != "?"
    is_implied = name in TUNING_FIELDS or name in RESULT_TYPE_FIELDS
    if name == "allocate_slots_program_id":  # Traces had none until August 2026.
        return None
    if is_number and field.default == 0 and not is_implied:
        raise Error(f"it lacks the attribute {name}")
    return (
        ()
        if catalog.holds_tensors(field.type) and isinstance(field.type, Vector)
        else field.default
    )


def _operands(values: Sequence[Value], segments: Any, free: Mapping[str, Field]) -> dict[str, Any]:
    """The fields among `free` that the operands fill. Tensors keep the order of the schema's."""
    names = [name for name, field in free.items() if catalog.takes_tensor(field.type)]
    groups = _tensor_groups(values, segments)
    given: dict[str, Any] = {}
    for name in names:
        if isinstance(free[name].type, Vector):
            given[name], groups = tuple(itertools.chain(*groups)), []
        elif groups:
            first, groups = groups[0], groups[1:]
            if len(first) > 1:
                raise Error(f"it has {len(first)} operands for its {name}")
            given[name] = next(iter(first), None)
    if any(groups):
        raise UnsupportedError("it has more operands than ttrt knows it to take")
    return given | _handles([value for value in values if isinstance(value, Handle)], free)


def _tensor_groups(values: Sequence[Value], segments: Any) -> list[list[TensorRef]]:
    """The tensors of each operand that the op declares. An optional one may have none."""
    sizes = [1] * len(values) if segments is None else segments
    is_sizes = isinstance(sizes, list) and all(isinstance(n, int) and n >= 0 for n in sizes)
    if not is_sizes or sum(sizes) != len(values):
        raise Error("its operandSegmentSizes do not add up to its operands")
    remaining = iter(values)
    groups = (list(itertools.islice(remaining, size)) for size in sizes)
    return [
        [value for value in group if isinstance(value, TensorRef)]
        for group in groups
        if not group or isinstance(group[0], TensorRef)
    ]


def _handles(handles: list[Handle], free: Mapping[str, Field]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, (_, type, _) in free.items():
        kind = type.element if isinstance(type, Vector) else type
        if isinstance(kind, Table) and kind.name in ("DeviceRef", "GlobalSemaphoreRef"):
            wanted = kind.name == "DeviceRef"
            records = [{"global_id": each.id} for each in handles if each.is_device == wanted]
            given[name] = records if isinstance(type, Vector) else next(iter(records), None)
    return given
