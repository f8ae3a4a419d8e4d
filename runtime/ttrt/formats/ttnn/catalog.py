"""How the schema's tables and fields map to ops, as the compiler's MLIR names them."""

import re
from functools import cache, lru_cache
from typing import Any

from ttrt.formats.flatbuffers.schema import Field, Record, Scalar, Table, Type, Union, Vector
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.ir.specs import SPECS
from ttrt.ir.types import TensorRef

# An op is named after its table, or after the value of the table's `type` field, in snake case.
_IRREGULAR_NAMES = {
    "AdamW": "adamw",
    "CumProd": "cumprod",
    "CumSum": "cumsum",
    "EltwiseTernaryWhere": "where",
    "EmbeddingBackward": "embedding_bw",
    "Equal": "eq",
    "FuncCall": "call",
    "GreaterEqual": "ge",
    "GreaterThan": "gt",
    "IsFinite": "isfinite",
    "LessEqual": "le",
    "LessThan": "lt",
    "NotEqual": "ne",
    "Pow": "pow_tensor",
    "PrepareMoEComputeW0W1Weights": "prepare_moe_compute_w0_w1_weights",
    "PrepareMoEComputeW2Weights": "prepare_moe_compute_w2_weights",
    "ReductionArgMax": "argmax",
    "ReductionProd": "prod",
    "SDPABackward": "sdpa_bw",
    "SDPAForward": "sdpa_fw",
    "TopK": "topk",
    "TopKRouterGpt": "topk_router_gpt",
    # Tables of earlier schemas, whose work another op now does.
    "MorehCumSum": "cumsum",
    "ToDType": "typecast",
}
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

FIELD_ALIASES = {"in": "input", "in0": "input", "memcfg": "memory_config"}

SPREAD_FIELDS = frozenset({"params", "extra_params"})
"""Unions whose member's fields count as the op's own."""

_RESULT_FIELDS = frozenset(
    {"out", "outs", "output", "outputs", "result", "result_indices", "q_out", "k_out", "v_out"}
)
_IRREGULAR_RESULTS = {
    "AllToAllDispatchMetadataOp": {"dispatched", "indices", "scores"},
    "AllToAllDispatchOp": {"dispatched", "metadata"},
    "BeginTraceCaptureOp": {"trace_id"},
    "MoeComputeOp": {"combine_output"},
    "MoeExpertTokenRemapOp": {"mapping", "reduced"},
    "MoeGptOp": {
        "token_counts",
        "activation_records",
        "token_indices",
        "tilize_out",
        "tilize_out_rm",
    },
    "SDPABackwardOp": {"grad_query", "grad_key", "grad_value"},
    "SDPAForwardOp": {"out", "intermediates"},
    "TopKRouterGptOp": {"expert_indices", "expert_weights"},
}

NO_BODY: Record = {"type_type": "NONE", "type": None}
"""In a record, the body of an op that was not read or cannot be written."""

UNSUPPORTED = {name: spec.refusal for name, spec in SPECS.items() if spec.refusal}

UNSTATED_FIELDS = frozenset(
    {
        *("device", "chip_ids", "semaphore", "semaphore_inputs", "cross_device_semaphore"),
        *("memory_config", "output_memory_config", "program_hash"),
    }
)
"""Fields that the compiler derives when it writes a table, and that no attribute need state."""


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def op_name(table: str, variant: str | None = None) -> str:
    stem = (variant or table).removesuffix("Op")
    return _IRREGULAR_NAMES.get(stem) or snake_case(stem)


def is_result(table: str, field: str) -> bool:
    return field in _IRREGULAR_RESULTS.get(table, _RESULT_FIELDS)


def _variants(table: Table) -> list[str | None]:
    field = table.fields.get("type")
    if field is None or not isinstance(field.type, Scalar):
        return [None]
    return [*field.type.numbers]


@cache
def op_tables() -> dict[str, tuple[Table, str | None]]:
    """Each op of our schema, with its table and the value of that table's `type` field."""
    return {
        op_name(table.name, variant): (table, variant)
        for table in binary_schema().unions["OpType"].members.values()
        for variant in _variants(table)
    }


def holds_tensors(type: Type) -> bool:
    element = type.element if isinstance(type, Vector) else type
    return isinstance(element, Table) and element.name == "TensorRef"


@cache
def takes_tensor(type: Type) -> bool:
    """Whether an operand can fill the field. A quantization's scale is a tensor or a number."""
    if isinstance(type, Union):
        return any(holds_tensors(f.type) for m in type.members.values() for f in m.fields.values())
    return holds_tensors(type)


def wraps_one_value(union: Union) -> bool:
    return all(len(member.fields) == 1 for member in union.members.values())


def is_float(type: Type) -> bool:
    return isinstance(type, Scalar) and type.code in "fd"


def holds(type: Type, value: Any) -> bool:
    """Whether `value` is of the kind that one member of a union wraps."""
    if isinstance(type, Scalar):
        return isinstance(value, float | int if is_float(type) else int)
    return isinstance(value, TensorRef if holds_tensors(type) else list)


def member_for(union: Union, record: Record) -> str | None:
    """The member with the fewest fields that has all those of `record`."""
    fitting = [n for n, member in union.members.items() if record.keys() <= member.fields.keys()]
    return min(fitting, key=lambda name: len(union.members[name].fields), default=None)


def spread_member(union: Union, variant: str | None) -> Table | None:
    """The member of a union in `SPREAD_FIELDS` that an op has. It is named after the op."""
    stem = "FloatParams" if variant == "LeakyRelu" else variant or ""
    return next((member for name, member in union.members.items() if stem in name), None)


def is_selector(table: Table, name: str) -> bool:
    """Whether the field only names an op's variant, or a union's member."""
    return name == "type" or (name.endswith("_type") and name[:-5] in table.fields)


@cache
def op_fields(name: str) -> dict[str, Field]:
    """The operands and attributes of one of our ops, in slot order."""
    return _fields(*op_tables()[name])


def _fields(table: Table, variant: str | None) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for name, field in table.fields.items():
        if name in SPREAD_FIELDS and isinstance(field.type, Union):
            member = spread_member(field.type, variant)
            fields |= _fields(member, None) if member else {}
        elif not is_selector(table, name) and not is_result(table.name, name):
            fields[FIELD_ALIASES.get(name, name)] = field
    return fields
